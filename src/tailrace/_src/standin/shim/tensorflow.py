"""What `import tensorflow` finds under `tailrace run`. It puts tailrace in its own place."""

import tailrace

tailrace.stand_in_for_tensorflow()
