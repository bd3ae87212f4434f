import sys

from viperlite_tools.cli import main

sys.exit(main())
