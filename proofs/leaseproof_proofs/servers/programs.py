"""Finds the programs that servers are run with."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


class MissingProgramError(Exception):
    def __init__(self, program: str, package: str) -> None:
        super().__init__(f"{program} is not installed; on Debian: apt-get install {package}")


def find_program(*names: str, package: str, also_in: Iterable[Path] = ()) -> str:
    path = os.pathsep.join([*os.get_exec_path(), *map(str, also_in)])
    for name in names:
        if found := shutil.which(name, path=path):
            return os.fspath(Path(found).absolute())
    raise MissingProgramError(names[0], package)


def unprivileged(folder: Path) -> list[str]:
    """What to put before a command that refuses to run as root. It is given `folder`."""
    if os.geteuid() != 0:
        return []
    import pwd

    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    setpriv = find_program("setpriv", package="util-linux")
    return [setpriv, f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
