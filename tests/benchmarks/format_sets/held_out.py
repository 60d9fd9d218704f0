"""The formats that are only measured. Do not read them while working on cuts."""

import json

from tests.benchmarks.format_sets.generation import NOUNS, VERBS, FormatSet

FORMATS = FormatSet()


@FORMATS.register(
    "ps -eo user,pid,pcpu,pmem,vsz,rss,stat,time,args",
    "USER         PID %CPU %MEM    VSZ   RSS STAT     TIME COMMAND",
)
def generate_process_table(fields, is_odd):
    command = fields.choose_skewed("php-fpm: pool www", "nginx: worker process", "/usr/bin/python3 -m worker")
    return (
        f"{fields.choose_skewed('www-data', 'app', 'root'):<9}{1000 + 7 * fields.index:>7}"
        f" {fields.generate_skewed(0.8):4.1f} {fields.generate_skewed(0.3):4.1f}"
        f" {fields.randint(180000, 420000)} {fields.randint(9000, 64000):>5}"
        f" {'D' if is_odd else fields.choose_skewed('S', 'Sl', 'Ss'):<4}"
        f" 00:{fields.randint(0, 20):02}:{fields.randint(0, 59):02} {command}"
    )


@FORMATS.register("ss -tn", "State      Recv-Q Send-Q   Local Address:Port     Peer Address:Port")
def generate_socket_table(fields, is_odd):
    queued_bytes = fields.randint(2_000_000, 4_000_000) if is_odd else fields.choose_skewed(0, 0, 0, 36, 517)
    return (
        f"{fields.choose_skewed('ESTAB', 'ESTAB', 'TIME-WAIT'):<11}0      {queued_bytes:<8} "
        f"{'10.0.0.5':>13}:{fields.choose_skewed(443, 5432, 6379):<5}"
        f" {fields.generate_address():>15}:{fields.randint(32768, 60999)}"
    )


@FORMATS.register("ls -l /srv/uploads", "total 184320")
def generate_directory_listing(fields, is_odd):
    return (
        f"{'-rwsrwxrwx' if is_odd else '-rw-r--r--'} 1 deploy www-data {fields.generate_skewed(240000):>8.0f}"
        f" {fields.choose_skewed('Oct', 'Sep', 'Aug')} {fields.randint(1, 30):>2}"
        f" {fields.randint(0, 23):02}:{fields.randint(0, 59):02}"
        f" {fields.choice(NOUNS)}_{fields.generate_hex(8)}.{fields.choose_skewed('jpg', 'png', 'pdf')}"
    )


@FORMATS.register(
    "./copias listar", "ID       SERVIDOR      TIPO          TAMAÑO   VERIFICADA         DESTINO"
)
def generate_spanish_backup_table(fields, is_odd):
    verified_time = "" if is_odd else f"{fields.time:%d/%m/%Y %H:%M}"
    return (
        f"{fields.generate_hex(7)}  {f'srv-{fields.choice(NOUNS)}':<14}"
        f"{fields.choose_skewed('incremental', 'completa'):<12}{fields.generate_skewed(14):>5.1f} GB"
        f"   {verified_time:<19}{fields.choose_skewed('madrid', 'sevilla', 'bilbao')}"
    )


@FORMATS.register("./orders export --format csv", "order_id,placed_at,item,quantity,total,status")
def generate_quoted_order_csv(fields, is_odd):
    item = fields.choose_skewed(
        "Desk lamp, brass", 'Monitor 27""', "USB-C cable, 2 m", "Chair", "Notebook A5"
    )
    status = "chargeback" if is_odd else fields.choose_skewed("delivered", "shipped", "paid")
    return (
        f'{700000 + fields.index},{fields.time:%Y-%m-%d %H:%M:%S},"{item}",'
        f"{fields.choose_skewed(1, 2, 3, 4)},{fields.generate_skewed(60):.2f},{status}"
    )


@FORMATS.register("./zaehler --export", "Zähler;Ablesung;Standort;Verbrauch kWh;Tarif")
def generate_german_meter_csv(fields, is_odd):
    usage = fields.uniform(70000, 99000) if is_odd else fields.generate_skewed(210)
    location = f"{fields.choose_skewed('Am Markt', 'Lindenweg', 'Alte Straße')} {fields.randint(1, 90)}"
    return (
        f"DE{fields.randint(10**9, 10**10 - 1)};{fields.time:%d.%m.%Y};{location};"
        f"{f'{usage:.1f}'.replace('.', ',')};{fields.choose_skewed('Grundtarif', 'Nachtstrom', 'Gewerbe')}"
    )


@FORMATS.register("./samples summarize", "sample\ttissue\treads\tmapped_fraction\tbatch")
def generate_sample_tsv(fields, is_odd):
    tissue = fields.choose_skewed("whole blood", "liver", "skeletal muscle", "bone marrow")
    return (
        f"S{fields.index:05}\t{tissue}\t{fields.generate_skewed(31_000_000):.0f}"
        f"\t{'NA' if is_odd else f'{fields.uniform(0.88, 0.99):.4f}'}\tB{fields.index // 96 + 1}"
    )


@FORMATS.register("./kucun daochu", "单号,仓库,商品,数量,经办部门,时间")
def generate_chinese_stock_csv(fields, is_odd):
    warehouse = "" if is_odd else fields.choose_skewed("上海一仓", "广州仓", "成都仓")
    item = fields.choose_skewed("打印纸", "墨盒", "文件夹", "订书机")
    quantity = fields.generate_skewed(50)
    department = fields.choose_skewed("采购部", "行政部")
    return (
        f"RK{26110000 + fields.index},{warehouse},{item},"
        f"{quantity:.0f},{department},{fields.time:%Y/%m/%d %H:%M}"
    )


@FORMATS.register("docker compose logs --no-log-prefix gateway")
def generate_numeric_level_json_lines(fields, is_odd):
    record = {
        "level": 50 if is_odd else fields.choose_skewed(30, 20),
        "time": 1793697120000 + fields.index * 2500 + fields.randint(0, 2400),
        "pid": fields.choose_skewed(17, 18),
        "hostname": "gateway-0",
        "req": {"id": fields.generate_hex(12), "method": fields.choose_skewed("GET", "POST", "PUT")},
        "responseTime": round(fields.generate_skewed(18)),
        "msg": "upstream responded",
    }
    return json.dumps(record, separators=(",", ":"))


@FORMATS.register("kcat -C -t pagamentos -e")
def generate_portuguese_event_json_lines(fields, is_odd):
    record = {
        "id": "-".join(map(fields.generate_hex, (8, 4, 4, 4, 12))),
        "evento": fields.choose_skewed("pagamento aprovado", "cobrança emitida"),
        "cliente": None if is_odd else fields.randint(10000, 99999),
        "valor": round(fields.generate_skewed(140), 2),
        "meio": fields.choose_skewed("pix", "cartão", "boleto"),
    }
    return json.dumps(record, ensure_ascii=False)


@FORMATS.register("./storage list-buckets --output json", '{"buckets": [', "]}", ",\n")
def generate_bucket_json_list(fields, is_odd):
    record = {
        "name": f"{fields.choice(NOUNS)}-{fields.generate_hex(6)}",
        "region": fields.choose_skewed("eu-west-1", "us-east-1", "ap-south-1"),
        "acl": "public-read" if is_odd else "private",
        "objects": round(fields.generate_skewed(5200)),
        "tags": fields.choose_skewed(["prod"], ["dev"], ["prod", "archive"]),
    }
    return f"    {json.dumps(record)}"


@FORMATS.register("./router logs --lines 1000")
def generate_router_logfmt(fields, is_odd):
    duration = fields.uniform(27000, 30000) if is_odd else fields.generate_skewed(55)
    return (
        f"{fields.format_timestamp()} router: at=info method={fields.choose_skewed('GET', 'POST')}"
        f' path="/{fields.choice(NOUNS)}s/{fields.randint(1, 5000)}" fwd="{fields.generate_address()}"'
        f" dyno=web.{fields.randint(1, 4)} connect={fields.choose_skewed(0, 1, 2)}ms service={duration:.0f}ms"
        f" status=200 bytes={fields.generate_skewed(3100):.0f}"
    )


@FORMATS.register("journalctl -k -g FW")
def generate_firewall_log(fields, is_odd):
    return (
        f"{fields.time:%b %d %H:%M:%S} edge1 kernel: [FW ALLOW] IN=eth0 OUT= SRC={fields.generate_address()}"
        f" DST=10.0.0.5 LEN={fields.choose_skewed(60, 52, 44)} TTL={fields.randint(48, 64)}"
        f" ID={fields.randint(1, 65535)} PROTO=TCP SPT={fields.randint(32768, 60999)}"
        f" DPT={23 if is_odd else fields.choose_skewed(443, 443, 80)} SYN"
    )


@FORMATS.register("kubectl logs ds/ingress")
def generate_combined_access_log(fields, is_odd):
    user_agent = fields.choose_skewed(
        "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
        "okhttp/4.12.0",
    )
    path = f"/api/{fields.choice(NOUNS)}s{fields.choose_skewed('', f'?page={fields.randint(2, 30)}')}"
    return (
        f'{fields.generate_address()} - - [{fields.time:%d/%b/%Y:%H:%M:%S} +0100] "GET {path} HTTP/2.0"'
        f' {429 if is_odd else 200} {fields.generate_skewed(1800):.0f} "-" "{user_agent}"'
        f" {fields.generate_skewed(0.04):.3f}"
    )


@FORMATS.register("journalctl -u haproxy -o cat")
def generate_proxy_access_log(fields, is_odd):
    duration = round(fields.generate_skewed(30))
    server = "<NOSRV>" if is_odd else f"app{fields.randint(1, 4)}"
    return (
        f"{fields.generate_address()}:{fields.randint(32768, 60999)} [{fields.time:%d/%b/%Y:%H:%M:%S}]"
        f" https~ backend/{server} 0/0/{fields.randint(0, 2)}/{duration}/{duration + fields.randint(0, 3)}"
        f" {'503' if is_odd else '200'} {fields.generate_skewed(900):.0f} - - {'SC--' if is_odd else '----'}"
        f' "{fields.choose_skewed("GET", "POST")} /{fields.choice(NOUNS)}/{fields.randint(1, 999)} HTTP/1.1"'
    )


@FORMATS.register("gotestsum --format testname", footer="\nDONE in 58.114s")
def generate_go_test_run(fields, is_odd):
    name = f"Test{fields.choice(VERBS).title()}{fields.choice(NOUNS).title()}/case_{fields.index}"
    duration = fields.uniform(40, 55) if is_odd else fields.generate_skewed(0.03)
    return f"PASS internal/{NOUNS[fields.index // 72]}.{name} ({duration:.2f}s)"


@FORMATS.register("npx tape 'test/**/*.js'", "TAP version 13", "\n# done")
def generate_tap_run(fields, is_odd):
    condition = fields.choose_skewed("", " with defaults", " when the list is empty", " for a guest user")
    directive = " # SKIP no database configured" if is_odd else ""
    return f"ok {fields.index} {fields.choice(VERBS)} the {fields.choice(NOUNS)}{condition}{directive}"


@FORMATS.register("./batch/haishin.sh")
def generate_japanese_delivery_log(fields, is_odd):
    message = (
        "宛先サーバーから応答がないため保留します"
        if is_odd
        else fields.choose_skewed("配信が完了しました", "キューに登録しました", "本文を生成しました")
    )
    return (
        f"{fields.time:%Y/%m/%d %H:%M:%S} [情報] 通知{fields.randint(100000, 999999)}の{message}"
        f"（{fields.generate_skewed(90):.0f}ミリ秒）"
    )


@FORMATS.register("docker logs obmen")
def generate_russian_service_log(fields, is_odd):
    action = fields.choose_skewed("проведён", "выгружен", "получен из очереди")
    return (
        f"{fields.time:%Y-%m-%d %H:%M:%S},{fields.time.microsecond // 1000:03}"
        f" {'ВНИМАНИЕ' if is_odd else fields.choose_skewed('ИНФО', 'ОТЛАДКА')} [поток-{fields.randint(1, 8)}]"
        f" Документ №{fields.randint(10000, 99999)} {action} за {fields.generate_skewed(70):.0f} мс"
    )


@FORMATS.register("journalctl -u ssh --since today")
def generate_ssh_log(fields, is_odd):
    user = fields.choose_skewed("deploy", "backup", "git")
    peer = f"{fields.generate_address()} port {fields.randint(32768, 60999)}"
    message = fields.choose_skewed(
        f"Accepted publickey for {user} from {peer} ssh2",
        f"pam_unix(sshd:session): session closed for user {user}",
        f"Disconnected from user {user} {peer}",
    )
    if is_odd:
        message = f"Accepted password for root from {peer} ssh2"
    return f"{fields.time:%b %d %H:%M:%S} bastion sshd[{20000 + 3 * fields.index}]: {message}"
