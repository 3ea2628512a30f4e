"""What `import tensorflow` finds under `tailrace run`. It puts tailrace in its own place."""

import tailrace
from tailrace._src.standin import misses

tailrace.stand_in_for_tensorflow()
misses.explain_at_exit()
