from cachesafed.main import main

main()
