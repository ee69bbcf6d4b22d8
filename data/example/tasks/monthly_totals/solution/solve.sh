cat >monthly_totals.csv <<'END'
month|total_pence
202601|1725
202602|505
202603|6000
#rows=3
END
