import sys

from torchsar.cli import main

sys.exit(main())
