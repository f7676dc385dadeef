"""`python -m pixtrack_ros` is the `pixtrack` command."""

import sys

from pixtrack_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
