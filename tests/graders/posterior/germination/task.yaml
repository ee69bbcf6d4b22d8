title: Seeds on plates
answers:
  extract_effect: The log odds of germinating with the extract minus those without, on the same plate. One value.
  plate_sd: The standard deviation of the log odds among plates that are treated alike. One value.
