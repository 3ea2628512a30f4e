"""These tests run released libraries, in which `import tensorflow` gives tailrace."""

import tailrace

tailrace.stand_in_for_tensorflow()
