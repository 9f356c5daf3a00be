import os

from hypothesis import settings

# Each worker of pytest-xdist has a core, and threads of its own would only compete with the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")
