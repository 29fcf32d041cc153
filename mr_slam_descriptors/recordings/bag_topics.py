"""Chooses among a bag's topics: those that the calibration names, or the only ones of a type."""

from collections.abc import Mapping
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.messages import COMPRESSED_IMAGE, IMAGE
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.recordings.vins_fusion import TOPIC_KEY


def absolute(topic: str) -> str:
    """Give a topic its leading slash, which ROS 1 bags may leave out."""
    return "/" + topic.lstrip("/")


class BagTopics:
    """Finds each sensor's topic in a bag, and lists the bag's topics if one is missing."""

    def __init__(self, path: Path, types: Mapping[str, str]) -> None:
        """`types` gives the message type of each absolute topic in the bag."""
        self._path, self._types = path, types

    def image_topics(self, files: RigFiles) -> list[str]:
        """Return each camera's topic.

        If a bag has only the first camera of a stereo rig, its robot has one camera.
        """
        # A compressed topic beside its raw one is the same camera.
        available = [
            topic
            for topic in self._of_type(IMAGE, COMPRESSED_IMAGE)
            if not topic.endswith("/compressed")
            or topic.removesuffix("/compressed") not in self._types
        ]
        if len(available) == len(files.cameras) == 1:
            return available
        chosen = []
        for camera, rostopic in enumerate(files.image_topics[: max(len(available), 1)]):
            topic = absolute(rostopic or f"cam{camera}/image_raw")
            spellings = topic, f"{topic}/compressed", topic.removesuffix("/compressed")
            found = [name for name in spellings if name in available]
            if not found:
                section = files.cameras[camera]
                advice = f"Set {section.entries.get(TOPIC_KEY, 'rostopic')} in {section.source}"
                if camera > 0 or len(available) == 1:
                    advice += ", or give --mono"
                raise self._missing_topic_error(IMAGE, topic, advice)
            chosen.append(found[0])
        return chosen

    def find(self, type_name: str, topic: str, advice: str, or_the_only: bool = False) -> str:
        """Return `topic` if the bag has it with this type, and otherwise raise an InputError.

        With `or_the_only`, the only topic of that type is taken whatever its name.
        """
        listed = self._of_type(type_name)
        if absolute(topic) in listed:
            return absolute(topic)
        if or_the_only and len(listed) == 1:
            return listed[0]
        raise self._missing_topic_error(type_name, absolute(topic), advice)

    def _of_type(self, *type_names: str) -> list[str]:
        return [topic for topic, type_name in self._types.items() if type_name in type_names]

    def _missing_topic_error(self, type_name: str, topic: str, advice: str) -> InputError:
        listed = ", ".join(f"{name} ({each})" for name, each in self._types.items()) or "nothing"
        return InputError(
            f"{self._path}: has no {type_name} on {topic}; it holds {listed}. {advice}"
        )
