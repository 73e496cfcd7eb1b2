from abiscan.cli import main

main()
