from tools.threads import in_thread as in_thread
