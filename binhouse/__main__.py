from binhouse.cli import main

main()
