"""Makes a camera wait before each picture that it opens to decode, however fast the computer."""

import sys
import threading
import time


def watch(event, arguments):
    decoding = threading.current_thread() is not threading.main_thread()
    if event == "open" and decoding and str(arguments[0]).endswith(".JPG"):
        time.sleep(0.2)


sys.addaudithook(watch)
