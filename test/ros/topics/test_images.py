import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.bit_depth import BitDepth
from mr_slam_descriptors.ros.topics.images import grey_image, image_message

from image_cases import DAMAGED, LUMA, MESSAGES, NOISE


@pytest.mark.parametrize("message", MESSAGES.values(), ids=MESSAGES)
def test_every_encoding_with_padded_rows_gives_the_same_grey(message):
    image = BitDepth().to_8_bits(grey_image(message, "/cam"))
    assert (image.shape, image.dtype) == ((6, 8), np.uint8)
    np.testing.assert_allclose(image, LUMA, atol=1)


@pytest.mark.parametrize("message", DAMAGED.values(), ids=DAMAGED)
def test_an_unreadable_image_names_its_topic(message):
    with pytest.raises(InputError, match=r"^/cam: "):
        grey_image(message, "/cam")


def test_a_mono8_image_survives_a_message_and_is_viewed_in_place():
    message = image_message(7, NOISE, "cam0")
    image = grey_image(message, "/cam")
    np.testing.assert_array_equal(image, NOISE)
    assert np.shares_memory(image, np.frombuffer(message.data, np.uint8))
