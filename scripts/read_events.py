"""Prints what TensorBoard's reader finds in a folder of events, as JSON: for each tag, its steps with their values.

An image's value is the size that it decodes to.
"""

import io
import json
import sys

from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import STORE_EVERYTHING_SIZE_GUIDANCE, EventAccumulator

if __name__ == "__main__":
    events = EventAccumulator(sys.argv[1], STORE_EVERYTHING_SIZE_GUIDANCE).Reload()
    found = {tag: [[event.step, event.value] for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    for tag in events.Tags()["images"]:
        found[tag] = [
            [event.step, Image.open(io.BytesIO(event.encoded_image_string)).size] for event in events.Images(tag)
        ]
    print(json.dumps(found))
