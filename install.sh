#!/bin/sh
# Installs hilgate for this user. Nothing runs before the last line, so a cut-off download is inert.
set -eu

usage() {
    cat <<'TEXT'
Usage: install.sh [OPTION]...

  --from SOURCE       A checkout, a wheel or a git URL. By default, where hilgate was last
                      installed from, else the checkout or wheel beside this script.
  --version VERSION   A release such as 1.2.0, or any git tag, branch or commit.
  --with PACKAGE      Also install this, such as pyocd or a plugin. Repeat it for more.
  --agent NAME        Set up only claude-code, codex or opencode. Repeat it for more.
  --no-agent-install  Set up no agent.
  --no-path           Print the line for PATH, and edit no shell profile.
  --system-certs      Have uv trust the system's certificates.
TEXT
}

say() { printf '%s\n' "$*"; }
fail() { say "install.sh: $1" >&2; exit "${2:-1}"; }
have() { command -v "$1" >/dev/null 2>&1; }
quoted() { say "'$(say "$1" | sed "s/'/'\\\\''/g")'"; }
absolute() { case $1 in /*) say "$1" ;; *) say "$PWD/$1" ;; esac; }
file_url() { absolute "$1" | sed 's/%/%25/g; s/ /%20/g; s/#/%23/g; s/?/%3F/g; s/;/%3B/g; s|^|file://|'; }

read_options() {
    source='' version='' extras='' agents='' register=yes edit_path=yes
    while [ $# -gt 0 ]; do
        option=$1
        shift
        case $option in
            --*=*) set -- "${option#*=}" "$@"; option=${option%%=*} ;;
        esac
        case $option in
            --from | --version | --with | --agent)
                case ${1:--} in -*) fail "$option needs a value." 2 ;; esac
                value=$1
                shift ;;
        esac
        case $option in
            --from) source=$value ;;
            --version) version=$value ;;
            --with)
                case $value in */* | *.whl) [ ! -e "$value" ] || value=$(absolute "$value") ;; esac
                extras="$extras $(quoted "$value")" ;;
            --agent)
                case $value in
                    claude-code | claude | codex | opencode) agents="$agents --agent $value" ;;
                    *) fail "--agent takes claude-code, codex or opencode, not $value." 2 ;;
                esac ;;
            --no-agent-install) register= ;;
            --no-path) edit_path= ;;
            --system-certs) export UV_SYSTEM_CERTS=1 UV_NATIVE_TLS=1 ;;
            --can | --no-can | --no-system-certs) ;; # Agentic HIL's; CAN is always installed
            -h | --help) usage; exit 0 ;;
            *) fail "there is no option $option; see --help." 2 ;;
        esac
    done
}

# What pip or uv noted about hilgate's origin in the environment $1 (PEP 610).
record_in() { cat "$1"/lib/python*/site-packages/hilgate-*.dist-info/direct_url.json 2>/dev/null || true; }
recorded() { record_in "$environment" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
is_development() { record_in "$1" | grep -q '"editable": *true'; }

choose_manager() {
    manager=pip environment=${XDG_DATA_HOME:-$HOME/.local/share}/hilgate/venv
    if [ ! -d "$environment" ] && have uv; then
        manager=uv environment=$(uv --color never tool dir)/hilgate
    fi
}

find_development_install() {
    if is_development "$environment"; then
        program=$environment/bin/hilgate
    else
        program=$(absolute "$(command -v hilgate || true)")
        real=$(readlink -f "$program" 2>/dev/null || say "$program")
        [ -f "$real" ] && is_development "${real%/*}/.."
    fi
}

source_beside_script() {
    case $0 in install.sh | */install.sh) [ -f "$0" ] || return 0 ;; *) return 0 ;; esac
    here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
    set -- "$here"/hilgate-*.whl
    if [ -f "$here/core/hilgate/__init__.py" ]; then
        say "$here"
    elif [ $# -gt 1 ]; then
        fail "$here holds several wheels: choose one with --from." 2
    elif [ -f "$1" ]; then
        say "$1"
    fi
}

# Sets url. It is never a bare name, which an installer would look up on a package index.
choose_source() {
    if [ -z "$source" ] && [ -n "$(recorded url)" ]; then
        url=$(recorded url) revision=$(recorded requested_revision)
        [ -z "$(recorded vcs)" ] || url=git+$url${revision:+@$revision}
        # A wheel never changes: its successor is the one that came with this script.
        case $url in *.whl) source=$(source_beside_script) ;; esac
        case $source in *.whl) ;; *) return ;; esac
    fi
    [ -n "$source" ] || source=$(source_beside_script)
    case $source in
        '') fail "say where hilgate is, with --from CHECKOUT, WHEEL or GIT-URL." 2 ;;
        git+*://* | *://*.whl | *://*.whl#*) url=$source ;;
        *://*) url=git+$source ;;
        *)
            if [ -f "$source/pyproject.toml" ] || { [ -f "$source" ] && [ -z "${source%%*.whl}" ]; }; then
                url=$(file_url "$source")
            elif [ -z "${source%%*@*:*}" ]; then
                url=git+ssh://${source%%:*}/${source#*:}
            else
                fail "$source is no checkout, wheel or git URL, and hilgate is on no package index." 2
            fi ;;
    esac
}

pin_version() {
    case $url in
        */hilgate-"${version#v}"-*.whl*) ;;
        *.whl | *.whl#*) fail "that wheel is not version $version: name another with --from." 2 ;;
        *)
            case $version in [0-9]*.*) version=v$version ;; esac
            url=git+$(say "${url#git+}" | sed 's|\(://[^/]*/[^@]*\)@.*|\1|')@$version ;;
    esac
}

find_python() {
    for python in python3 python python3.14 python3.13 python3.12 python3.11 python3.10; do
        if "$python" -I -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
            return
        fi
    done
    fail "install uv, or Python 3.10 or newer with its venv module (python3-venv), and repeat this."
}

# An environment that works is updated in place, so that what was added to it stays.
install_with_uv() {
    folder=$(uv --color never tool dir --bin)
    if [ -f "$environment/uv-receipt.toml" ] && "$environment/bin/python" -I -c '' 2>/dev/null; then
        uv pip install --quiet --python "$environment/bin/python" --reinstall "hilgate @ $url" "$@"
    else
        for extra; do set -- "$@" --with "$extra"; shift; done
        uv tool install --quiet --force --reinstall --python '>=3.10' "hilgate @ $url" "$@"
    fi
}

# Not `pip install --user`: many systems forbid it, and it can break the user's other programs.
install_with_pip() {
    if ! "$environment/bin/python" -I -m pip --version >/dev/null 2>&1; then
        find_python
        rm -f "$environment"/bin/python*
        "$python" -I -m venv "$environment"
    fi
    # An older pip refuses the first form for a git URL with no host.
    requirement="hilgate @ $url"
    case $url in git+file:///*) requirement=$url#egg=hilgate ;; esac
    set -- --quiet --disable-pip-version-check --force-reinstall "$requirement" "$@"
    "$environment/bin/python" -I -m pip install "$@"
    folder=$("$environment/bin/python" -I -c \
        'import sysconfig as s; print(s.get_path("scripts", s.get_preferred_scheme("user")))')
}

install_package() {
    choose_source
    [ -z "$version" ] || pin_version
    say "Installing hilgate with $manager from $(say "$url" | sed 's|\(https*://\)[^/@]*@|\1|') ..."
    trap 'fail "the installation failed; the lines above say why."' EXIT
    started_in=$PWD
    cd / # uv reads settings from the current folder
    eval "install_with_$manager $extras"
    cd "$started_in"
    mkdir -p "$folder"
    folder=$(cd "$folder" && pwd)
    program=$folder/hilgate
    ln -sf "$environment/bin/hilgate" "$program"
    installed=$("$program" --version)
    trap - EXIT
    say "hilgate $installed is at $program."
}

add_line() {
    if grep -qsxF -- "$2" "$1"; then
        say "$1 already puts $folder on PATH."
    elif mkdir -p "${1%/*}" && printf '\n# hilgate\n%s\n' "$2" >>"$1"; then
        say "Added $folder to PATH in $1."
    else
        say "Could not edit $1. Add this line yourself: $2"
    fi
}

put_on_path() {
    case :$PATH: in *:"$folder":*)
        first=$(command -v hilgate || true)
        [ "$first" = "$program" ] || say "Note: $first comes before it on PATH."
        return ;;
    esac
    now="export PATH=$(quoted "$folder"):\"\$PATH\""
    line="case :\$PATH: in *:$(quoted "$folder"):*) ;; *) $now ;; esac"
    shell=${SHELL:-sh}
    [ "${shell##*/}" != fish ] || now="fish_add_path --path $(quoted "$folder")"
    if [ -z "$edit_path" ]; then
        say "To put it on PATH, add this line to your shell's profile: $now"
        return
    fi
    case ${shell##*/} in
        fish) add_line "${XDG_CONFIG_HOME:-$HOME/.config}/fish/conf.d/hilgate.fish" "$now" ;;
        zsh) add_line "${ZDOTDIR:-$HOME}/.zshrc" "$line" ;;
        bash) # A login shell reads only the first of three files, and any other only .bashrc.
            for profile in .bash_profile .bash_login .profile; do
                [ ! -f "$HOME/$profile" ] || break
            done
            add_line "$HOME/$profile" "$line"
            add_line "$HOME/.bashrc" "$line" ;;
        *) add_line "$HOME/.profile" "$line" ;;
    esac
    say "Open a new shell, or run: $now"
}

register_agents() {
    if [ -n "$register" ] && { [ -n "$agents" ] || have claude || have codex || have opencode; }; then
        # shellcheck disable=SC2086
        "$program" agent-install $agents
    else
        say "No agent was set up. Later, run: hilgate agent-install --agent claude-code (or codex, opencode)"
    fi
}

main() {
    read_options "$@"
    choose_manager
    if find_development_install; then
        say "$program is a development install, which is kept."
    else
        install_package
        put_on_path
    fi
    register_agents
}

main "$@" </dev/null
