import sys

from pyspk.cli.main import main

sys.exit(main())
