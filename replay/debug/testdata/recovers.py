import os


def main():
    try:
        count = int("many")  # fails
    except ValueError:
        count = 0
    status = count + 3
    os._exit(status)


main()
