"""Starts a server whose map is saved in an output folder, without losing what the folder holds.

A saved map is loaded before anything is written, so one that is refused leaves no trace.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.results.output import (
    STORE,
    back_up,
    files_to_replace,
    is_own_map,
    move_results,
    new_subfolder,
)
from mr_slam_descriptors.server.ingest.store import (
    Store,
    check_map,
    holds_data,
    reserved,
    starts_with,
)
from mr_slam_descriptors.server.server import Server

_log = logging.getLogger("mr_slam.server")


class OfflineRun:
    """The server of a run over recordings, and the `folder` to which that run writes.

    If there are earlier results, `folder` is a new subfolder until `complete` is called.
    """

    def __init__(
        self,
        folder: Path,
        robots: Collection[str],
        overwrite: bool,
        saved_map: Path | None = None,
        inputs: Collection[str] = (),
    ) -> None:
        self.folder = self._destination = folder
        self._replaced = files_to_replace(folder, robots, overwrite, True, saved_map, inputs)
        with ExitStack() as stack:
            if staged := self._replaced or is_own_map(folder, saved_map):
                stack.enter_context(reserved(folder / STORE))
            store = stack.enter_context(Store.copy_of(saved_map) if saved_map else Store())
            self.server = Server(store)
            if staged:
                self.folder = new_subfolder(folder, "unfinished")
            store.save_as(self.folder / STORE)
            self._open_maps = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_maps.close()

    def complete(self) -> None:
        """Close the map, and put the new results in the place of the earlier ones."""
        self._open_maps.close()
        if self.folder != self._destination:
            with reserved(self._destination / STORE):
                move_results(self.folder, self._destination, self._replaced)
            self.folder = self._destination


@contextmanager
def live_server(
    folder: Path, robots: Collection[str], overwrite: bool, saved_map: Path | None
) -> Iterator[tuple[Server, Store]]:
    """Carry on with the folder's map, or start one there and move earlier results to a backup."""
    own = folder / STORE
    if not overwrite and holds_data(own):
        if not saved_map or is_own_map(folder, saved_map) or _grew_from(own, saved_map):
            saved_map = own
        elif starts_with(saved_map, own):  # the given map holds all that the folder's does
            overwrite = True
        else:
            raise InputError(
                f"{own}: did not grow from {saved_map}. Leave out map to carry on with it, "
                "choose another output, or replace it with overwrite:=true"
            )
    replaced = files_to_replace(folder, robots, overwrite, odometry=False, saved_map=saved_map)
    _log.info("%s %s", "loading" if saved_map else "starting", (saved_map or own).absolute())
    if is_own_map(folder, saved_map):
        check_map(own)
        with Store(own) as store:
            server = Server(store)
            back_up(folder, replaced)
            yield server, store
        return
    with Store.copy_of(saved_map) if saved_map else Store() as store:
        server = Server(store)
        with reserved(own):  # another server may have taken it during the loading
            back_up(folder, replaced)
        store.save_as(own)
        yield server, store


def _grew_from(own: Path, saved_map: Path) -> bool:
    check_map(saved_map)
    return starts_with(own, saved_map)
