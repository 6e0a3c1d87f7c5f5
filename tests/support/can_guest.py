"""Run a command where the kernel has vcan: here if it can, or else in a QEMU guest.

    python tests/support/can_guest.py COMMAND...

The guest boots Debian's kernel with no network. It sees this machine's files, and all that it
writes vanishes with it. The command runs as root and makes its own interfaces with `ip link`.
"""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from filelock import FileLock

MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay", "can_raw", "vcan")
SYSTEM_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
STATUS = "the guest's command exited with"

INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mkdir /host /scratch /all
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
/busybox mount -t tmpfs scratch /scratch
/busybox mkdir /scratch/upper /scratch/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work all /all
/busybox mount -t proc proc /all/proc
/busybox mount -t sysfs sys /all/sys
/busybox mount -t devtmpfs dev /all/dev
/busybox chroot /all /bin/sh -c {command} </all/dev/null
echo "{status} $?"
/busybox reboot -f
"""


class Unavailable(Exception):
    """This machine can neither make a vcan interface nor boot the guest."""


def run(command, timeout_s=900):
    """The command's exit status and output."""
    if _has_vcan():
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": timeout_s}
        done = subprocess.run(command, env=os.environ | {"PATH": SYSTEM_PATH}, text=True, **options)
        return done.returncode, done.stdout
    if not (sys.platform == "linux" and os.uname().machine == "x86_64"):
        raise Unavailable("the guest runs this machine's programs, so it must be Linux on x86-64")
    for program in ("qemu-system-x86_64", "apt-get"):
        if not shutil.which(program):
            raise Unavailable(f"the guest needs {program}")
    kernel = _kernel_folder()
    with tempfile.TemporaryDirectory() as scratch:
        console = _boot(kernel / "vmlinuz", _initramfs(kernel, Path(scratch), command), timeout_s)
    output, reported, status = console.rpartition(STATUS)
    if not reported:
        raise RuntimeError(f"the guest stopped before its command did:\n{console}")
    return int(status.split()[0]), output


def _has_vcan():
    ip, name = shutil.which("ip", path=SYSTEM_PATH), f"hgprobe{os.getpid()}"
    if (
        not ip
        or subprocess.run([ip, "link", "add", name, "type", "vcan"], capture_output=True).returncode
    ):
        return False
    subprocess.run([ip, "link", "delete", name], check=True)
    return True


def _kernel_folder():
    """Not under HOME, which every test replaces: the download is 70 MB."""
    cache = Path(f"/var/tmp/hilgate-can-guest-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise Unavailable(f"{cache} belongs to another user")
    folder = cache / "-".join(MODULES)
    with FileLock(cache / "lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _unpack(_download(Path(scratch)), Path(scratch, "kernel")).rename(folder)
    return folder


def _download(scratch):
    def apt(*command):
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True)

    for lists_are_stale in (False, True):
        if lists_are_stale:
            apt("apt-get", "update")
        depends = apt("apt-cache", "depends", "linux-image-amd64").stdout
        kernel = re.search(r"Depends: (linux-image-\S+)", depends)
        if kernel and not apt("apt-get", "download", kernel[1], "busybox-static").returncode:
            return sorted(scratch.glob("*.deb"))
    raise Unavailable("apt cannot download Debian's linux-image-amd64 and busybox-static")


def _unpack(packages, folder):
    """Keep the kernel, busybox, and the modules that we need, numbered in loading order."""
    (folder / "root" / "modules").mkdir(parents=True)
    modules = {}
    for package in packages:
        unpack = subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE)
        with unpack, tarfile.open(fileobj=unpack.stdout, mode="r|") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                path = PurePosixPath(member.name)
                if path.name.startswith("vmlinuz"):
                    (folder / "vmlinuz").write_bytes(archive.extractfile(member).read())
                elif path.match("bin/busybox"):
                    (folder / "root" / "busybox").write_bytes(archive.extractfile(member).read())
                elif ".ko" in path.suffixes and re.search(
                    "can|virtio|9p|overlay|netfs|fscache", str(path)
                ):
                    name = path.name.partition(".")[0].replace("-", "_")
                    content = archive.extractfile(member).read()
                    modules[name] = lzma.decompress(content) if path.suffix == ".xz" else content
            unpack.stdout.read()
    (folder / "root" / "busybox").chmod(0o755)

    def with_dependencies(name):
        if name in modules:  # or else it is built in
            needed = re.search(rb"\0depends=([^\0]*)", modules[name])[1].decode().replace("-", "_")
            for other in needed.split(","):
                yield from with_dependencies(other)
            yield name

    ordered = dict.fromkeys(each for name in MODULES for each in with_dependencies(name))
    for number, name in enumerate(ordered):
        (folder / "root" / "modules" / f"{number:02}-{name}.ko").write_bytes(modules[name])
    return folder


def _initramfs(kernel, scratch, command):
    root = shutil.copytree(kernel / "root", scratch / "root")
    settings = ["env", f"PATH={SYSTEM_PATH}", f"CI={os.environ.get('CI', '')}", "HOME=/tmp"]
    line = f"cd {shlex.quote(os.getcwd())} && {shlex.join([*settings, *map(str, command)])} 2>&1"
    (root / "init").write_text(INIT.format(command=shlex.quote(line), status=STATUS))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with (scratch / "initramfs").open("wb") as archive:
        options = {"cwd": root, "stdout": archive, "stderr": subprocess.DEVNULL, "check": True}
        subprocess.run(
            [root / "busybox", "cpio", "-o", "-H", "newc"], input=names.encode(), **options
        )
    return scratch / "initramfs"


def _boot(kernel, initramfs, timeout_s):
    qemu = [
        "qemu-system-x86_64",
        *("-accel", "tcg", "-cpu", "max", "-m", "768", "-nodefaults", "-no-user-config"),
        *("-no-reboot", "-display", "none", "-nic", "none", "-serial", "stdio"),
        *("-kernel", kernel, "-initrd", initramfs),
        *("-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"),
        *("-virtfs", "local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap"),
    ]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(qemu, timeout=timeout_s, text=True, errors="replace", **options).stdout


if __name__ == "__main__":
    status, output = run(sys.argv[1:])
    print(output, end="")
    sys.exit(status)
