import time
def custom_kernel(data):
    time.sleep(40e-3)
    return data[0] * data[1]
