"""Stands in for the shop: `python land.py DAY AMOUNT...` puts that day's orders in the bucket."""

import os
import sys
from urllib.parse import urlsplit

import boto3

day, *amounts = sys.argv[1:]
rows = [f"{day},{('north', 'south')[number % 2]},{amount}\n" for number, amount in enumerate(amounts)]
lake = urlsplit(os.environ["LAKE_URL"])
key = f"{lake.path}/orders/{day}.csv".lstrip("/")
boto3.client("s3").put_object(Bucket=lake.netloc, Key=key, Body="day,region,amount\n" + "".join(rows))
