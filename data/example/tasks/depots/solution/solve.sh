cat >depots.csv <<'END'
depot_code|opened_on|loading_bays
E1|20241118|~
N2|20190601|4
S7|~|12
#rows=3
END
