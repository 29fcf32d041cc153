import numpy as np
import pytest

from mr_slam_descriptors.ros.topics.images import grey_image, image_message

from image_cases import DAMAGED, MESSAGES, NOISE, assert_gives_the_grey, assert_is_refused


@pytest.mark.parametrize("name", MESSAGES)
def test_every_encoding_with_padded_rows_gives_the_same_grey_by_cv_bridge(name):
    assert_gives_the_grey(grey_image, MESSAGES[name])


@pytest.mark.parametrize("name", DAMAGED)
def test_an_unreadable_image_names_its_topic_by_cv_bridge(name):
    assert_is_refused(grey_image, DAMAGED[name])


def test_a_mono8_image_survives_a_message_and_is_viewed_in_place():
    message = image_message(7, NOISE, "cam0")
    image = grey_image(message, "/cam")
    np.testing.assert_array_equal(image, NOISE)
    assert np.shares_memory(image, np.frombuffer(message.data, np.uint8))
