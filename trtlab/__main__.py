import sys

from trtlab.cli.main import main

sys.exit(main())
