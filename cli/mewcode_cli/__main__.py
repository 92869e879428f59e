from mewcode_cli.main import main

main()
