# size is [width, depth, height] in metres, for a request that gives none. A new design is offered what the room
# `has`, in that order, while there is space. A renovation is offered only its `accents`.
rooms:
  living_room:
    names: [lounge, sitting room, family room, 客廳, 客厅, 起居室]
    size: [4.8, 4.0, 2.7]
    has: [sofa, tv_stand, armchair, bookshelf]
    accents: [floor_lamp, plant, side_table]
  bedroom:
    names: [bed room, master bedroom, guest room, 臥室, 卧室, 臥房, 卧房, 主臥, 主卧]
    size: [4.2, 3.8, 2.7]
    has: [bed, wardrobe, dresser, bench]
    accents: [plant]
  dining_room:
    names: [餐廳, 餐厅, 飯廳, 饭厅]
    size: [4.4, 3.8, 2.7]
    has: [dining_table, sideboard]
    accents: [plant, floor_lamp]
  study:
    names: [office, home office, study room, 書房, 书房, 工作室, 辦公室, 办公室]
    size: [3.6, 3.2, 2.7]
    has: [desk, bookshelf, armchair, bookshelf, filing_cabinet]
    accents: [floor_lamp, plant]

# A zone gathers its pieces around the first of them that the room has, and is offered the first if it has none.
zones:
  work_area:
    names: [work, workspace, study area, office area, 工作區, 工作区, 辦公區, 办公区]
    pieces: [desk, desk_chair, filing_cabinet, bookshelf, storage_cabinet]
  seating_area:
    names: [seating, living area, lounge area, relax area, rest area, tv area, 休息區, 休息区, 會客區, 会客区]
    pieces: [sofa, loveseat, armchair, coffee_table, side_table, floor_lamp]
  dining_area:
    names: [dining, eating area, 用餐區, 用餐区]
    pieces: [dining_table, large_dining_table, small_dining_table, dining_chair, sideboard, display_cabinet]
  sleeping_area:
    names: [sleeping, sleep area, 睡眠區, 睡眠区]
    pieces: [bed, king_bed, single_bed, nightstand, bench]
  reading_area:
    names: [reading, reading corner, reading nook, 閱讀區, 阅读区, 閱讀角, 阅读角]
    pieces: [armchair, bookshelf, floor_lamp, side_table]
  storage_area:
    names: [收納區, 收纳区, 儲物區, 储物区]
    pieces: [storage_cabinet, wardrobe, dresser, shoe_cabinet]

# Drawn with the furniture unless removed. They take no floor.
decor:
  rug: {names: [carpet, 地毯]}
  curtains: {names: [curtain, drapes, 窗簾, 窗帘]}
  wall_art: {names: [art, painting, picture, poster, 掛畫, 挂画]}
  ceiling_light: {names: [pendant, pendant lamp, chandelier, 吊燈, 吊灯]}

# What may be immutable. One with a size stands on the floor; a height of 0 reaches the ceiling.
fixtures:
  window: {names: [窗, 窗戶, 窗户]}
  door: {names: [門, 门]}
  wall: {names: [load bearing wall, 牆, 墙, 承重牆, 承重墙]}
  floor: {names: [地板]}
  ceiling: {names: [beam, 天花板, 樑, 梁]}
  pillar: {names: [column, 柱, 柱子], size: [0.4, 0.4, 0]}
  fireplace: {names: [壁爐, 壁炉], size: [1.2, 0.4, 1.1]}
  radiator: {names: [heater, 暖氣, 暖气], size: [1.0, 0.14, 0.65]}

materials:
  wood: {names: [wooden, timber, 木, 木頭, 木头, 木材, 木質, 木质, 實木, 实木], finishes: {legs: wood, table_top: wood}}
  oak: {names: [橡木, 原木], finishes: {table_top: wood}, surfaces: {wood: "#C9A577"}}
  walnut: {names: [胡桃木], finishes: {table_top: wood}, surfaces: {wood: "#70503A"}}
  rattan: {names: [wicker, bamboo, 藤, 藤編, 藤编, 竹], surfaces: {cabinet: "#C79F68"}}
  fabric: {names: [cloth, textile, linen, cotton, wool, velvet, 布, 布料, 布藝, 布艺, 亞麻, 亚麻, 棉, 絨布, 绒布], finishes: {upholstery: fabric}}
  leather: {names: [皮, 皮革, 真皮], finishes: {upholstery: leather}}
  metal: {names: [steel, iron, 金屬, 金属, 鐵, 铁], finishes: {legs: metal}}
  brass: {names: [黃銅, 黄铜], finishes: {legs: metal}, surfaces: {metal: "#C7A252"}}
  marble: {names: [stone, 大理石, 石材], finishes: {table_top: marble}}
  concrete: {names: [cement, 水泥, 混凝土, 清水模], finishes: {floor: concrete}, surfaces: {floor: "#A9A7A2"}}
  brick: {names: [磚, 砖, 紅磚, 红砖], finishes: {feature_wall: brick}, surfaces: {feature_wall: "#9C5B45"}}
  tile: {names: [ceramic, 瓷磚, 瓷砖, 磁磚], finishes: {floor: tiles}}
  glass: {names: [玻璃]}

# As paint and cloth have them, not as screens do. Any other CSS name, and #RRGGBB, is taken as it is.
colours:
  white: {names: [白, 白色], value: "#F4F3EF"}
  cream: {names: [ivory, off white, 米白, 米白色, 奶油色], value: "#F1E9D6"}
  beige: {names: [sand, 米色, 沙色], value: "#DCCBAE"}
  grey: {names: [gray, 灰, 灰色], value: "#9A9C9E"}
  light_grey: {names: [light gray, 淺灰, 浅灰, 淺灰色, 浅灰色], value: "#CDCECF"}
  charcoal: {names: [dark grey, dark gray, 深灰, 深灰色], value: "#46484C"}
  black: {names: [黑, 黑色], value: "#242426"}
  brown: {names: [棕色, 咖啡色, 褐色], value: "#7A5638"}
  natural_wood: {names: [wood, oak, 木色, 原木色], value: "#C9A577"}
  red: {names: [紅, 红, 紅色, 红色], value: "#A8352E"}
  terracotta: {names: [rust, 陶土色, 磚紅色, 砖红色], value: "#B8623F"}
  orange: {names: [橙色, 橘色], value: "#D47A35"}
  yellow: {names: [黃, 黄, 黃色, 黄色], value: "#E2BC4C"}
  mustard: {names: [芥末黃, 芥末黄], value: "#C9962F"}
  gold: {names: [金色], value: "#C7A252"}
  green: {names: [綠, 绿, 綠色, 绿色], value: "#55795A"}
  sage: {names: [sage green, 灰綠色, 灰绿色], value: "#A3B09A"}
  olive: {names: [olive green, 橄欖綠, 橄榄绿], value: "#74784B"}
  teal: {names: [青色, 藍綠色, 蓝绿色], value: "#2F6668"}
  blue: {names: [藍, 蓝, 藍色, 蓝色], value: "#4B78A0"}
  light_blue: {names: [淺藍, 浅蓝, 淺藍色, 浅蓝色], value: "#AFCAD6"}
  navy: {names: [navy blue, dark blue, 深藍, 深蓝, 深藍色, 深蓝色], value: "#283A58"}
  purple: {names: [紫, 紫色], value: "#6F5585"}
  pink: {names: [blush, 粉色, 粉紅, 粉红, 粉紅色, 粉红色], value: "#DDB0AC"}
