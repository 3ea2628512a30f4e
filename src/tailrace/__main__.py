"""`python -m tailrace`."""

import sys

from tailrace._src.cli.main import main

sys.exit(main())
