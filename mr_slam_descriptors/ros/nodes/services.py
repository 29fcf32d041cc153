"""Offers services that may take long, on a thread of their own.

A callback in the node's own executor would hold up its topics until it returns. It cannot be a
coroutine either, as the `EventsExecutor` of Jazzy fails on those before rclpy 7.1.11. A node has
only one executor, so the services belong to a second, hidden node.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger

from mr_slam_descriptors.errors import InputError

_SPIN_TIMEOUT_S = 0.2  # a shorter wait ends the thread sooner, and costs more CPU at rest

_log = logging.getLogger("mr_slam.server")


@contextmanager
def trigger_services(owner: Node, actions: Mapping[str, Callable[[], str]]) -> Iterator[None]:
    """Offer a Trigger service for each action, in the namespace of `owner`.

    A service replies with the text that its action returns, or with that of its `InputError`.
    """
    name = f"_{owner.get_name()}_services"
    node = Node(
        name,
        cli_args=["--ros-args", "-r", f"__node:={name}"],  # beats a name given to the process
        namespace=owner.get_namespace(),
        enable_rosout=False,
        start_parameter_services=False,
    )
    for service, action in actions.items():
        node.create_service(Trigger, service, partial(_answer, action))
    executor, stop = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not stop.is_set():
            executor.spin_once(_SPIN_TIMEOUT_S)

    thread = threading.Thread(target=spin, name="services")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        executor.shutdown()
        node.destroy_node()


def _answer(
    action: Callable[[], str], _: Trigger.Request, response: Trigger.Response
) -> Trigger.Response:
    try:
        response.message, response.success = action(), True
    except InputError as error:
        response.message = str(error)
    _log.info(response.message)
    return response
