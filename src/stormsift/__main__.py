from stormsift.cli import main

main()
