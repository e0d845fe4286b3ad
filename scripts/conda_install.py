"""Installs programs from conda-forge into a directory, for machines without micromamba."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install_packages(directory: Path, specs: list[str]) -> None:
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual_packages)
    await rattler.install(records, directory, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]).resolve(), sys.argv[2:]))
