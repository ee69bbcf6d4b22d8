cat >orders.csv <<'END'
order_id|placed|total_pence
101|20260228|700
102|20260301|12005
103|20260307|1250
104|~|99
#rows=4
END
