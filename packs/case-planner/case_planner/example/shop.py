"""A small shop on 127.0.0.1: a SQLite file, and the HTTP API that `openapi.json` describes."""

import argparse
import json
import re
import sqlite3
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TABLES = """
create table if not exists customers (
    id integer primary key, name text not null, email text not null unique,
    tier text not null check (tier in ('standard', 'gold')), blocked integer not null default 0);
create table if not exists products (
    id integer primary key, name text not null, price real not null, stock integer not null);
create table if not exists orders (
    id integer primary key, code text, customer_id integer not null references customers,
    product_id integer not null references products, quantity integer not null, total real not null,
    refunded real not null default 0, status text not null default 'paid', note text);
create table if not exists replies (key text primary key, reply text not null);
"""


class Declined(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def find(db: sqlite3.Connection, table: str, row_id: Any) -> Json:
    if (row := db.execute(f"select * from {table} where id = ?", [row_id]).fetchone()) is None:
        raise Declined(404, f"there is no {table[:-1]} {row_id}")
    return dict(row)


def place_order(db: sqlite3.Connection, body: Json) -> Json:
    customer, product = find(db, "customers", body["customer_id"]), find(db, "products", body["product_id"])
    quantity = body.get("quantity", 1)
    if customer["blocked"]:
        raise Declined(403, "the customer is blocked")
    if not 0 < quantity <= product["stock"]:
        raise Declined(409, "not enough stock")
    total = round(product["price"] * quantity * (0.9 if customer["tier"] == "gold" else 1), 2)
    db.execute("update products set stock = stock - ? where id = ?", [quantity, product["id"]])
    order_id = db.execute(
        "insert into orders (customer_id, product_id, quantity, total, note) values (?, ?, ?, ?, ?)",
        [customer["id"], product["id"], quantity, total, body.get("note")],
    ).lastrowid
    db.execute("update orders set code = 'SO-' || (1000 + id) where id = ?", [order_id])
    return find(db, "orders", order_id)


def refund_order(db: sqlite3.Connection, order: Json, body: Json) -> Json:
    left = round(order["total"] - order["refunded"], 2)
    amount = body.get("amount", left)
    if order["status"] == "cancelled" or not 0 < amount <= left:
        raise Declined(409, "the refund is more than what is left")
    status = "refunded" if amount == left else "partly refunded"
    db.execute(
        "update orders set refunded = refunded + ?, status = ? where id = ?", [amount, status, order["id"]]
    )
    return find(db, "orders", order["id"])


def cancel_order(db: sqlite3.Connection, order: Json) -> Json:
    if order["status"] != "paid":
        raise Declined(409, "only a paid order can be cancelled")
    db.execute("update orders set status = 'cancelled' where id = ?", [order["id"]])
    db.execute("update products set stock = stock + ? where id = ?", [order["quantity"], order["product_id"]])
    return find(db, "orders", order["id"])


def route(db: sqlite3.Connection, method: str, path: str, body: Json) -> Json:
    match method, re.findall("[^/]+", path):
        case "GET", [("orders" | "products") as table, row_id]:
            return find(db, table, row_id)
        case "POST", ["orders"]:
            return place_order(db, body)
        case "POST", ["orders", order_id, "refund"]:
            return refund_order(db, find(db, "orders", order_id), body)
        case "POST", ["orders", order_id, "cancel"]:
            return cancel_order(db, find(db, "orders", order_id))
    raise Declined(404, "there is no such operation")


class Shop(ThreadingHTTPServer):
    def __init__(self, database: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.database = database
        with closing(sqlite3.connect(database)) as db:
            db.executescript(TABLES)


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            status, reply = 200, {"code": 0, "message": "ok", "data": self.perform(body)}
        except Declined as error:
            status, reply = error.status, {"code": error.status, "message": str(error), "data": None}
        except (AttributeError, KeyError, TypeError, ValueError, sqlite3.ProgrammingError) as error:
            status, reply = 400, {"code": 400, "message": f"the request does not fit: {error}", "data": None}
        data = json.dumps(reply, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def perform(self, body: Json) -> Any:
        """A request that repeats an `Idempotency-Key` gets the first one's reply."""
        key = self.headers["Idempotency-Key"]
        with closing(sqlite3.connect(self.server.database, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("begin immediate")
            if seen := db.execute("select reply from replies where key = ?", [key]).fetchone():
                return json.loads(seen["reply"])
            data = route(db, self.command, self.path, body)
            if key:
                db.execute("insert into replies values (?, ?)", [key, json.dumps(data)])
            return data

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8377)
    with (
        Shop(Path(__file__).with_name("shop.db"), parser.parse_args().port) as shop,
        suppress(KeyboardInterrupt),
    ):
        shop.serve_forever()
