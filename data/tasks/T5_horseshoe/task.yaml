title: Few predictors of many
datasets: [gss_2022]
answers:
  predictor_effect: >-
    The change in expected `satfin`, in points of its scale from 1 to 3, when one predictor's column is raised
    by its standard deviation in the file. Keep every other column as it is (`anxiety` too), and average over
    the 487 people. 11 values, in the order `age`, `sex`, `hlthdep`, `stress`, `feelnerv`, `worry`, `anxiety`,
    `wrkmeangfl`, `richwork`, `realrinc`, `hours_worked`.
