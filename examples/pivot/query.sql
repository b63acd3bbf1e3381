-- Units sold, with a row for each product and a column for each region.
pivot orders on region in ('north', 'south', 'west') using sum(quantity) group by product
