import numpy as np
import onnx
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.robot.descriptors.place_coder import PlaceCoder
from mr_slam_descriptors.share import STUDENT
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

from runs import Run

# A bit for each pixel and channel: whether it is brighter than 100.
MODEL = """
<ir_version: 9, opset_import: ["" : 18], metadata_props: ["place_space": "0a0b0c0d"]>
bright (float[N, 3, 10, 16] image) => (float[N, 480] code) <float level = {100}> {
    above = Sub(image, level)
    code = Flatten(above)
}
"""


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "place.onnx")
    return tmp_path / "place.onnx"


def test_a_code_is_the_models_mark_and_its_signs_for_the_whole_image(model):
    image = np.tile(np.repeat(np.uint8([200, 0]), 160), (200, 1))
    assert PlaceCoder(model).code(image) == b"\x0a\x0b\x0c\x0d" + b"\xff\x00" * 30


def test_another_kind_of_model_is_refused():
    with pytest.raises(InputError, match="mr-slam place export"):
        PlaceCoder(STUDENT)


def test_a_robot_adds_a_code_to_every_fourth_keyframe(model):
    flight = Simulation(World.generate(14), Flight(7), simulated_rig(1), 5)
    run = Run(flight.rig, flight.read(), flight.truth(), place_model=str(model))
    sizes = [len(each.keyframe.place_code) for each in run.messages[:6]]
    assert sizes == [64, 0, 0, 0, 64, 0]
