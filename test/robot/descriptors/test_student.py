import json

import numpy as np
import onnx
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.share import STUDENT

from programs import mr_slam, shared_tool


def save_model(path, outputs):
    """Its outputs are the first grey levels of each patch, less 100."""
    text = f"""
        <ir_version: 8, opset_import: ["": 17]>
        first (float[N, 1, 32, 32] patches) => (float[N, {outputs}] out)
        <int64[1] start = {{0}}, int64[1] end = {{{outputs}}}, int64[1] axis = {{1}},
         float level = {{100}}>
        {{ flat = Flatten(patches)  head = Slice(flat, start, end, axis)  out = Sub(head, level) }}
    """
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def test_a_bit_is_set_where_the_output_is_positive(tmp_path):
    student, patches = Student(save_model(tmp_path / "m.onnx", 64)), np.zeros((1, 32, 32), "f4")
    patches[0, 0, 0] = patches[0, 1, 31] = 200
    assert student.describe(patches).tolist() == [[128, 0, 0, 0, 0, 0, 0, 1]]
    assert student.describe(patches[:0]).shape == (0, 8)
    assert student.fingerprint != Student(STUDENT).fingerprint


def test_a_wrong_model_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"wide\.onnx: expected .* to \(N, 64\)"):
        Student(save_model(tmp_path / "wide.onnx", 128))
    for content in (b"", b"not a model"):
        (tmp_path / "text.onnx").write_bytes(content)
        with pytest.raises(InputError, match=r"text\.onnx"):
            Student(tmp_path / "text.onnx")


def test_the_shipped_student_meets_its_figures_and_evaluate_agrees_with_the_scorer(clips, tmp_path):
    shared_tool("cut_patches.py", tmp_path, clips)
    sets = tmp_path / "oxford", tmp_path / "hall"
    scores = json.loads(shared_tool("score_descriptor.py", STUDENT, *sets))
    assert scores["bits"] == 64
    assert scores["oxford"] <= 0.40
    assert scores["hall"] <= 2.5
    ours = json.loads(mr_slam("descriptor", "evaluate", STUDENT, *sets, "--json").stdout)
    assert ours["fpr95_percent"] == {str(path): scores[path.name] for path in sets}
