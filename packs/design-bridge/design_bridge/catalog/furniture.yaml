# Sizes are [width, depth, height] in centimetres, as such pieces are commonly sold.
#   stands     wall: its back is on a wall. near_wall: if it can be. free: anywhere.
#   clearance  kept free in front of it, for its doors, drawers and users; `behind` likewise
#   comfort    [front, sides, back], kept free if the room allows
#   reach      the sides at which a path may arrive
#   hosts      the pieces that it belongs to, and how. With `loose`, it may stand elsewhere if it must.
#   alone      worth suggesting even where it cannot be with its host
#   brings     what is suggested with it
#   accessory  when only suggested, it is fitted in after the rest
#   label      its class in ADE20K, which segmentation maps use
sofa:
  names: [couch, settee, three seater sofa, 沙發, 沙发, 三人沙發, 三人沙发]
  size: [210, 90, 84]
  stands: near_wall
  clearance: 80
  comfort: [150, 40, 0]
  reach: [front, left, right]
  brings: [coffee_table]
  shape: sofa
  label: sofa
loveseat:
  names: [two seater sofa, small sofa, 雙人沙發, 双人沙发]
  size: [150, 86, 84]
  stands: near_wall
  clearance: 80
  comfort: [150, 30, 0]
  reach: [front, left, right]
  brings: [coffee_table]
  shape: sofa
  label: sofa
armchair:
  names: [lounge chair, reading chair, easy chair, 扶手椅, 單人沙發, 单人沙发, 休閒椅, 休闲椅]
  size: [78, 80, 84]
  clearance: 40
  comfort: [40, 10, 0]
  reach: [front, left, right]
  hosts: {sofa: around, loveseat: around}
  loose: true
  alone: true
  accessory: true
  shape: sofa
  label: armchair
coffee_table:
  names: [茶几, 茶幾, 咖啡桌]
  size: [110, 56, 42]
  stands: free
  hosts: {sofa: in_front_of, loveseat: in_front_of}
  shape: low_table
  label: coffee table
side_table:
  names: [end table, 邊几, 边几, 邊桌, 边桌]
  size: [44, 44, 52]
  hosts: {sofa: beside, loveseat: beside, armchair: beside}
  loose: true
  accessory: true
  shape: side_table
  label: table
tv_stand:
  names: [tv, television, tv unit, tv cabinet, tv bench, media console, 電視, 电视, 電視櫃, 电视柜]
  size: [150, 40, 125]
  clearance: 60
  reach: [front]
  hosts: {sofa: faces, loveseat: faces, bed: faces, king_bed: faces}
  loose: true
  shape: tv_stand
  label: television receiver
bookshelf:
  names: [bookcase, bookshelves, shelf, shelves, shelving, 書架, 书架, 書櫃, 书柜]
  size: [80, 30, 190]
  clearance: 60
  reach: [front]
  accessory: true
  shape: bookshelf
  label: bookcase
storage_cabinet:
  names: [cabinet, cupboard, storage, 收納櫃, 收纳柜, 儲物櫃, 储物柜, 櫃子, 柜子]
  size: [90, 42, 110]
  clearance: 70
  reach: [front]
  shape: cabinet
  label: cabinet
sideboard:
  names: [buffet, credenza, 餐邊櫃, 餐边柜, 邊櫃, 边柜]
  size: [160, 44, 80]
  clearance: 70
  reach: [front]
  shape: cabinet
  label: buffet
display_cabinet:
  names: [china cabinet, vitrine, 展示櫃, 展示柜, 酒櫃, 酒柜]
  size: [90, 38, 180]
  clearance: 70
  reach: [front]
  shape: bookshelf
  label: cabinet
shoe_cabinet:
  names: [shoe rack, 鞋櫃, 鞋柜]
  size: [80, 30, 100]
  clearance: 60
  reach: [front]
  shape: cabinet
  label: cabinet
console_table:
  names: [console, hall table, 玄關桌, 玄关桌]
  size: [110, 34, 78]
  clearance: 60
  reach: [front]
  shape: console
  label: table
bed:
  names: [double bed, queen bed, queen size bed, 床, 雙人床, 双人床]
  size: [160, 210, 105]
  comfort: [60, 60, 0]
  reach: [left, right]
  brings: [nightstand, nightstand]
  shape: bed
  label: bed
king_bed:
  names: [king size bed, 加大雙人床, 加大双人床, 特大床]
  size: [190, 214, 110]
  comfort: [60, 60, 0]
  reach: [left, right]
  brings: [nightstand, nightstand]
  shape: bed
  label: bed
single_bed:
  names: [twin bed, 單人床, 单人床]
  size: [98, 206, 90]
  comfort: [40, 0, 0]
  reach: [left, right]
  brings: [nightstand]
  shape: bed
  label: bed
nightstand:
  names: [bedside table, night table, 床頭櫃, 床头柜]
  size: [44, 40, 52]
  reach: [front, left, right]
  hosts: {bed: beside, king_bed: beside, single_bed: beside}
  shape: nightstand
  label: chest of drawers
wardrobe:
  names: [closet, armoire, 衣櫃, 衣柜, 衣櫥, 衣橱]
  size: [120, 60, 210]
  clearance: 70
  reach: [front]
  shape: cabinet
  label: wardrobe
dresser:
  names: [chest of drawers, drawers, 斗櫃, 斗柜, 五斗櫃, 五斗柜]
  size: [100, 46, 82]
  clearance: 80
  reach: [front]
  accessory: true
  shape: drawers
  label: chest of drawers
dressing_table:
  names: [vanity, 梳妝台, 梳妆台, 化妝台, 化妆台]
  size: [100, 44, 76]
  clearance: 80
  reach: [front, left, right]
  brings: [stool]
  shape: console
  label: desk
bench:
  names: [長凳, 长凳, 床尾凳]
  size: [110, 38, 45]
  hosts: {bed: in_front_of, king_bed: in_front_of}
  loose: true
  accessory: true
  shape: bench
  label: bench
dining_table:
  names: [dinner table, kitchen table, 餐桌]
  size: [160, 90, 75]
  stands: free
  comfort: [100, 70, 100]
  brings: [dining_chair, dining_chair, dining_chair, dining_chair]
  shape: dining_table
  label: table
large_dining_table:
  names: [long table, 大餐桌, 長桌, 长桌]
  size: [220, 100, 75]
  stands: free
  comfort: [100, 70, 100]
  brings: [dining_chair, dining_chair, dining_chair, dining_chair, dining_chair, dining_chair]
  shape: dining_table
  label: table
small_dining_table:
  names: [bistro table, 小餐桌]
  size: [80, 80, 75]
  stands: free
  comfort: [90, 0, 90]
  brings: [dining_chair, dining_chair]
  shape: dining_table
  label: table
dining_chair:
  names: [餐椅]
  size: [46, 50, 82]
  behind: 30
  hosts: {dining_table: at, large_dining_table: at, small_dining_table: at}
  shape: chair
  label: chair
desk:
  names: [writing desk, work desk, computer desk, 書桌, 书桌, 辦公桌, 办公桌, 工作桌, 電腦桌, 电脑桌]
  size: [120, 60, 75]
  clearance: 90
  comfort: [110, 10, 0]
  reach: [front, left, right]
  brings: [desk_chair]
  shape: desk
  label: desk
desk_chair:
  names: [office chair, 辦公椅, 办公椅, 書桌椅, 书桌椅, 電腦椅, 电脑椅]
  size: [56, 56, 88]
  behind: 30
  hosts: {desk: at}
  shape: office_chair
  label: swivel chair
chair:
  names: [椅子, 椅]
  size: [46, 50, 82]
  hosts: {desk: at, dining_table: at, large_dining_table: at, small_dining_table: at, dressing_table: at}
  shape: chair
  label: chair
stool:
  names: [ottoman, pouf, footstool, 凳子, 腳凳, 脚凳]
  size: [40, 40, 44]
  hosts: {dressing_table: at}
  shape: bench
  label: ottoman
filing_cabinet:
  names: [file cabinet, 文件櫃, 文件柜]
  size: [42, 50, 66]
  clearance: 70
  reach: [front]
  hosts: {desk: beside}
  loose: true
  accessory: true
  shape: drawers
  label: cabinet
floor_lamp:
  names: [lamp, standing lamp, 落地燈, 落地灯, 立燈, 立灯]
  size: [36, 36, 155]
  hosts: {sofa: beside, loveseat: beside, armchair: beside}
  loose: true
  alone: true
  accessory: true
  shape: floor_lamp
  label: lamp
plant:
  names: [potted plant, houseplant, 植物, 盆栽, 綠植, 绿植]
  size: [46, 46, 135]
  accessory: true
  shape: plant
  label: plant
