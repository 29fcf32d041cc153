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
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.map_file import holds_data, reserved, starts_with
from mr_slam_descriptors.server.store.store import Store

_log = logging.getLogger("mr_slam.server")


class OfflineRun:
    """The server of one `mr-slam run`, and the `folder` into which its results are written.

    If there are earlier results, `folder` is a new subfolder until `complete` is called. So a run
    that fails or is stopped replaces nothing.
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
        self._replaced = files_to_replace(
            folder, robots, overwrite, saved_map=saved_map, inputs=inputs
        )
        has_earlier_results = bool(self._replaced) or is_own_map(folder, saved_map)
        with ExitStack() as stack:
            if has_earlier_results:
                stack.enter_context(reserved(folder / STORE))
            store = stack.enter_context(Store.copy_of(saved_map) if saved_map else Store())
            self.server = Server(store)
            if has_earlier_results:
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
    """Start a live server, and yield it with the store in which it saves its map.

    The server continues the folder's own map where it can. Otherwise it starts a map there, from
    `saved_map` if that is given, and moves earlier results to a backup.
    """
    own_map = folder / STORE
    if not overwrite and holds_data(own_map):
        if not saved_map or is_own_map(folder, saved_map) or starts_with(own_map, saved_map):
            saved_map = own_map
        elif starts_with(saved_map, own_map):  # the given map holds all that the folder's does
            overwrite = True
        else:
            raise InputError(
                f"{own_map}: did not grow from {saved_map}. Leave out map to carry on with it, "
                "choose another output, or replace it with overwrite:=true"
            )
    replaced = files_to_replace(folder, robots, overwrite, odometry=False, saved_map=saved_map)
    _log.info("%s %s", "loading" if saved_map else "starting", (saved_map or own_map).absolute())
    if is_own_map(folder, saved_map) and holds_data(own_map):
        with Store(own_map) as store:
            server = Server(store, deferred=True)
            back_up(folder, replaced)
            yield server, store
        return
    with Store.copy_of(saved_map) if saved_map else Store() as store:
        server = Server(store, deferred=True)
        with reserved(own_map):  # another server may have taken it during the loading
            back_up(folder, replaced)
        store.save_as(own_map)
        yield server, store
