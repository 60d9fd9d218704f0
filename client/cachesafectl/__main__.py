from cachesafectl.main import main

main(prog_name="cachesafectl")
