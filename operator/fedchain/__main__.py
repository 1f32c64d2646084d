from fedchain.cli.main import fedchain

if __name__ == "__main__":
    fedchain()
