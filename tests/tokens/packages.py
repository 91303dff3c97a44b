"""Downloads packages with their usual clients and reads the files in them. Installs nothing."""

import bz2
import gzip
import io
import re
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

Files = dict[str, Callable[[], bytes]]


def run(folder: Path, *command: str) -> bytes:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def download(work: Path, package: str) -> Path:
    """The folder that holds `registry:name`, downloaded on first use."""
    registry, name = package.split(":")
    folder = work / "packages" / re.sub(r"[^\w.+-]", "_", package)
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        command = {
            "deb": ["apt-get", "download", "-qq"],
            "deb-src": ["apt-get", "source", "-qq", "--download-only"],
            "npm": ["npm", "pack", "--silent"],
            "pypi": [sys.executable, "-m", "pip", "download", "-q", "--no-deps"],
        }[registry]
        run(folder, *command, name)
    return folder


def tar_files(data: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {m.name: io.BytesIO(tar.extractfile(m).read()).getvalue for m in tar if m.isfile()}


@lru_cache(maxsize=1)
def files(work: Path, package: str) -> Files:
    if package.startswith("folder:"):
        paths = Path(package.removeprefix("folder:")).rglob("*")
        return {str(path): path.read_bytes for path in paths if path.is_file()}
    found: Files = {}
    for path in download(work, package).iterdir():
        if path.suffix == ".deb":
            found |= tar_files(run(path.parent, "dpkg-deb", "--fsys-tarfile", path.name))
        elif path.suffix == ".whl":
            wheel = zipfile.ZipFile(path)
            found |= {name: lambda n=name, w=wheel: w.read(n) for name in wheel.namelist()}
        elif path.suffix == ".tgz" or re.search(r"\.orig.*\.tar\.\w+$", path.name):
            found |= tar_files(path.read_bytes())
    return found


def read(
    work: Path, package: str, pattern: str, order: Callable[[str], int]
) -> Iterator[tuple[str, bytes]]:
    """The package's files whose names match, uncompressed."""
    found = files(work, package)
    for name in sorted((name for name in found if re.search(pattern, name)), key=order):
        unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(Path(name).suffix, bytes)
        yield name, unpack(found[name]())
