"""The limits under which this worker was started. A change of them replaces it."""

import sys

ENGINE_THREADS, THREADS, MODEL_BYTES = map(int, sys.argv[3:6])
SEAT = int(sys.argv[6])  # the lowest number that no other worker on a GPU has
