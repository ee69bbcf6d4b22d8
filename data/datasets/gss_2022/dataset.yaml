# NORC's General Social Survey 2022, as extracted in pymc-labs/python-analytics-skills (MIT).
url: https://raw.githubusercontent.com/pymc-labs/python-analytics-skills/5d0b7816be3b50dbf0e1e1dc14119089376b5c29/benchmark/pymc-modeling/data/gss_2022.csv
sha256: a54476f3c62d8d06236d46544598704b12dc2a625bcc0728709e553484944bb8
source_name: gss_2022.csv
name: gss_2022_clean.csv
columns: [age, sex, satjob, hlthdep, stress, feelnerv, worry, wrkmeangfl, richwork, satfin, realrinc, anxiety, hours_worked]
sort_by: age
prepared_sha256: d3899a7687e318d5f4cf9900878f42467a07d7c332b8a480097577ee156ac124
