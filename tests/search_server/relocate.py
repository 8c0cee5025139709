"""Moves Lucene 8 to a package name of the same length, so that it can live beside the server's own Lucene.

python relocate.py FOLDER_OF_JARS OUTPUT.jar
"""

import sys
from zipfile import ZipFile


def moved(data):
    return data.replace(b"org/apache/lucene", b"org/apache/lucen8").replace(b"org.apache.lucene", b"org.apache.lucen8")


def main(folder, output):
    with ZipFile(output, "w") as merged:
        for part in ("core", "analyzers-common", "analyzers-kuromoji"):
            with ZipFile(f"{folder}/lucene-{part}-8.7.0.jar") as jar:
                for name in jar.namelist():
                    if name.startswith("org/apache/lucene/") and not name.endswith("/"):
                        body = jar.read(name)
                        merged.writestr(moved(name.encode()).decode(), moved(body) if name.endswith(".class") else body)


if __name__ == "__main__":
    main(*sys.argv[1:])
