from dygbench.cli.main import main

main()
