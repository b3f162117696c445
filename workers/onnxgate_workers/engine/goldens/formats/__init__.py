"""One module a golden format. Each reads its files into raw cases, which are fitted later."""
