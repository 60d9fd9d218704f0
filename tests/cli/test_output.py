from cachesafectl.output import print_table


def test_table_columns_align_with_wide_characters(capsys):
    print_table(["project", ">cuts"], [["缓存项目", 1000], ["app", None]])
    assert capsys.readouterr().out.splitlines() == ["project    cuts", "缓存项目  1,000", "app           -"]
