import time
def custom_kernel(data):
    time.sleep(30e-3)
    return data[0] * data[1]
