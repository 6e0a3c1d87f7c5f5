<#
.SYNOPSIS
Installs hilgate for this user.
.PARAMETER From
A checkout, a wheel or a git URL. By default, where hilgate was last installed from, else the
checkout or wheel beside this script.
.PARAMETER Version
A release such as 1.2.0, or any git tag, branch or commit.
.PARAMETER With
Packages to install too, such as pyocd or a plugin.
.PARAMETER Agent
Set up only these agents. By default, each one on PATH.
.PARAMETER NoAgentInstall
Set up no agent.
.PARAMETER NoPath
Print the line for PATH, and change nothing.
.PARAMETER SystemCerts
Have uv trust the system's certificates.
#>
[CmdletBinding(PositionalBinding = $false)]
param(
    [string]$From,
    [string]$Version,
    [string[]]$With = @(),
    [ValidateSet('claude-code', 'claude', 'codex', 'opencode')][string[]]$Agent = @(),
    [switch]$NoAgentInstall,
    [switch]$NoPath,
    [switch]$SystemCerts,
    # Agentic HIL's; CAN is always installed.
    [switch]$Can,
    [switch]$NoCan,
    [switch]$NoSystemCerts,
    [switch]$Help
)

$ErrorActionPreference = 'Stop'
$onWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'
$scripts, $exe = if ($onWindows) { 'Scripts', '.exe' } else { 'bin', '' }

function Find-Program($name) {
    Get-Command $name -CommandType Application, ExternalScript -ErrorAction SilentlyContinue |
        Select-Object -First 1 -ExpandProperty Source
}

# Windows PowerShell would take a program's warnings for errors.
function Invoke-Program($program, $arguments) {
    $ErrorActionPreference = 'Continue'
    & $program @arguments
    if ($LASTEXITCODE) { throw "$program failed; the lines above say why." }
}

function Test-Program($program, $arguments) {
    try { Invoke-Program (Get-Command $program -ErrorAction Stop).Source $arguments *>$null; $true }
    catch { $false }
}

# What pip or uv noted about hilgate's origin in an environment (PEP 610).
function Read-Record($environment) {
    $packages = if ($onWindows) { 'Lib/site-packages' } else { 'lib/python*/site-packages' }
    $pattern = "$([WildcardPattern]::Escape($environment))/$packages/hilgate-*.dist-info/direct_url.json"
    Get-Item $pattern -Force -ErrorAction SilentlyContinue | Select-Object -First 1 |
        ForEach-Object { [IO.File]::ReadAllText($_.FullName) | ConvertFrom-Json }
}

function Find-DevelopmentInstall($environment) {
    foreach ($program in (Join-Path $environment "$scripts/hilgate$exe"), (Find-Program hilgate)) {
        if ($program -and (Read-Record (Split-Path (Split-Path $program))).dir_info.editable) {
            return $program
        }
    }
}

function Find-SourceBesideScript {
    if ($PSScriptRoot) {
        if (Test-Path -LiteralPath "$PSScriptRoot/core/hilgate/__init__.py") { return $PSScriptRoot }
        $wheels = @(Get-ChildItem -LiteralPath $PSScriptRoot -Filter 'hilgate-*.whl')
        if ($wheels.Count -eq 1) { return $wheels[0].FullName }
    }
}

# Never a bare name, which an installer would look up on a package index.
function Get-SourceUrl($record) {
    $source = if ($From) { $From } else { Find-SourceBesideScript }
    # A wheel never changes: its successor is the one that came with this script.
    if (-not $From -and $record -and -not ($record.url -like '*.whl' -and $source -like '*.whl')) {
        if (-not $record.vcs_info) { return $record.url }
        return "git+$($record.url)@$($record.vcs_info.requested_revision)".TrimEnd('@')
    }
    if (-not $source) { throw 'Say where hilgate is, with -From CHECKOUT, WHEEL or GIT-URL.' }
    if ($source -match '^git\+\w+://|://.*\.whl(#|$)') { return $source }
    if ($source -match '://') { return "git+$source" }
    if ($source -match '^([\w.-]+@[\w.-]+):(.+)$') { return "git+ssh://$($Matches[1])/$($Matches[2])" }
    $needed = if ($source -like '*.whl') { $source } else { "$source/pyproject.toml" }
    if (-not (Test-Path -LiteralPath $needed -PathType Leaf)) {
        throw "$source is no checkout, wheel or git URL, and hilgate is on no package index."
    }
    $steps = (Convert-Path -LiteralPath $source) -split '[\\/]' | ForEach-Object { [Uri]::EscapeDataString($_) }
    'file://' + (($steps -join '/') -replace '^(\w)%3A', '/$1:')
}

function Get-PinnedUrl($url) {
    if ($url -notmatch '\.whl(#|$)') {
        $revision = $Version -replace '^(?=\d+\.)', 'v'
        return 'git+' + ($url -replace '^git\+' -replace '(://[^/]*/[^@]*)@.*', '$1') + "@$revision"
    }
    if ($url.Contains("/hilgate-$($Version.TrimStart('v'))-")) { return $url }
    throw "That wheel is not version ${Version}: name another with -From."
}

# An environment that works is updated in place, so that what was added to it stays.
function Install-WithUv($environment, $requirement, $extras) {
    $python = Join-Path $environment "$scripts/python$exe"
    $folder = [IO.Path]::GetFullPath((Invoke-Program uv '--color', 'never', 'tool', 'dir', '--bin'))
    $options = '--quiet', '--reinstall', $requirement
    if ((Test-Path -LiteralPath "$folder/hilgate$exe") -and (Test-Program $python '-I', '-V')) {
        Invoke-Program uv (@('pip', 'install', '--python', $python) + $options + $extras) | Out-Host
    } else {
        $options += @($extras | ForEach-Object { '--with', $_ })
        Invoke-Program uv (@('tool', 'install', '--force', '--python', '>=3.10') + $options) | Out-Host
    }
    $folder
}

# Not `pip install --user`: many systems forbid it, and it can break the user's other programs.
function Install-WithPip($environment, $requirement, $extras) {
    $python = Join-Path $environment "$scripts/python$exe"
    if (-not (Test-Program $python '-I', '-m', 'pip', '--version')) {
        $check = '-I', '-c', 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))'
        $base = 'py', 'python3', 'python' | Where-Object { Test-Program $_ $check } | Select-Object -First 1
        if (-not $base) { throw 'Install uv, or Python 3.10 or newer, and repeat this.' }
        Invoke-Program $base '-I', '-m', 'venv', $environment | Out-Host
    }
    # An older pip refuses "hilgate @" for a git URL with no host.
    $requirement = $requirement -replace '^hilgate @ (git\+file:///.*)', '$1#egg=hilgate'
    $options = '--quiet', '--disable-pip-version-check', '--force-reinstall', $requirement
    Invoke-Program $python (@('-I', '-m', 'pip', 'install') + $options + $extras) | Out-Host
    # The environment's own folder would put its python and pip on PATH too.
    $ask = "import json, sysconfig as s; print(json.dumps(s.get_path('scripts', s.get_preferred_scheme('user'))))"
    $folder = Invoke-Program $python '-I', '-c', $ask | ConvertFrom-Json
    [IO.Directory]::CreateDirectory($folder) | Out-Null
    [IO.File]::Delete("$folder/hilgate$exe")
    Copy-Item -LiteralPath (Join-Path $environment "$scripts/hilgate$exe") -Destination $folder
    $folder
}

function Add-ToPath($folder) {
    $separator = [IO.Path]::PathSeparator
    if (($env:PATH -split $separator) -contains $folder) { return }
    $line = "`$env:PATH = '$($folder.Replace("'", "''"))$separator' + `$env:PATH"
    if ($NoPath) { return "To put it on PATH, add this line to your profile: $line" }
    if ($onWindows) {
        # Read and written unexpanded, so that entries such as %USERPROFILE% stay as they are.
        $key = [Microsoft.Win32.Registry]::CurrentUser.CreateSubKey('Environment')
        $saved = $key.GetValue('Path', '', 'DoNotExpandEnvironmentNames')
        $place, $known = 'your user settings', (($saved -split ';') -contains $folder)
        if (-not $known) {
            $key.SetValue('Path', "$folder;$saved".TrimEnd(';'), 'ExpandString')
            # Any change made this way tells running programs to read the settings again.
            [Environment]::SetEnvironmentVariable('HILGATE_INSTALLING', [NullString]::Value, 'User')
        }
    } else {
        $place = $PROFILE.CurrentUserAllHosts
        $known = (Test-Path -LiteralPath $place) -and (@(Get-Content -LiteralPath $place) -contains $line)
        if (-not $known) {
            [IO.Directory]::CreateDirectory((Split-Path $place)) | Out-Null
            Add-Content -LiteralPath $place -Value '', '# hilgate', $line
        }
    }
    $env:PATH = "$folder$separator$env:PATH"
    if ($known) { "$folder is already on PATH in $place." } else { "Added $folder to PATH in $place." }
}

if ($Help) { return Get-Help $PSCommandPath -Detailed }

$data = if ($onWindows) { $env:LOCALAPPDATA } elseif ($env:XDG_DATA_HOME) { $env:XDG_DATA_HOME } else { "$HOME/.local/share" }
$manager, $environment = 'pip', (Join-Path $data 'hilgate/venv')
$encoding, $systemCertsWas, $nativeTlsWas = [Console]::OutputEncoding, $env:UV_SYSTEM_CERTS, $env:UV_NATIVE_TLS
try {
    if ($SystemCerts) { $env:UV_SYSTEM_CERTS = $env:UV_NATIVE_TLS = '1' } # its name varies by release
    [Console]::OutputEncoding = [Text.UTF8Encoding]::new() # uv prints paths so
    if (-not (Test-Path -LiteralPath $environment) -and (Find-Program uv)) {
        $manager, $environment = 'uv', (Join-Path (Invoke-Program uv '--color', 'never', 'tool', 'dir') 'hilgate')
    }
    $program = Find-DevelopmentInstall $environment
    if ($program) {
        "$program is a development install, which is kept."
    } else {
        $url = Get-SourceUrl (Read-Record $environment)
        if ($Version) { $url = Get-PinnedUrl $url }
        $extras = @($With | ForEach-Object {
            if ($_ -match '[\\/]|\.whl$' -and (Test-Path -LiteralPath $_)) { Convert-Path -LiteralPath $_ } else { $_ }
        })
        "Installing hilgate with $manager from $($url -replace '(https?://)[^/@]*@', '$1') ..."
        Push-Location -LiteralPath $PSHOME # uv reads settings from the current folder
        try { $folder = & "Install-With$manager" $environment "hilgate @ $url" $extras } finally { Pop-Location }
        $program = Join-Path $folder "hilgate$exe"
        "hilgate $(Invoke-Program $program @('--version')) is at $program."
        Add-ToPath $folder
    }
} finally {
    [Console]::OutputEncoding, $env:UV_SYSTEM_CERTS, $env:UV_NATIVE_TLS = $encoding, $systemCertsWas, $nativeTlsWas
}

if (-not $NoAgentInstall -and ($Agent -or ('claude', 'codex', 'opencode' | Where-Object { Find-Program $_ }))) {
    Invoke-Program $program (@('agent-install') + @($Agent | ForEach-Object { '--agent', $_ }))
} else {
    'No agent was set up. Later, run: hilgate agent-install --agent claude-code (or codex, opencode)'
}
