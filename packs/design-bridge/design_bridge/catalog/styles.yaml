# surfaces: wall, feature_wall, floor, wood, cabinet, upholstery, accent, second_accent, rug, curtain, metal
nordic:
  names: [scandinavian, scandi, 北歐, 北欧, 斯堪地那維亞]
  prompt: Scandinavian interior, pale oak, wool and linen, airy and bright
  surfaces: [F2F0EB, C9D2CC, D4B995, C9A577, F0EEE9, A9ADB0, 6F8C9B, D3A75C, E4DED2, F1EDE4, 2B2B2D]
  finishes: {floor: planks, feature_wall: plain, rug: diamonds, legs: wood, rounded: true}
modern:
  names: [contemporary, 現代, 现代]
  prompt: modern interior, clean lines, walnut and charcoal, refined lighting
  surfaces: [E9E7E3, 8A6547, B9A58C, 70503A, 4A4D52, 666B73, C0702F, D9D4C9, CFCBC4, B9B6B0, 1F1F21]
  finishes: {floor: planks, feature_wall: slats, rug: plain, legs: metal, table_top: marble}
minimalist:
  names: [minimal, minimalism, 極簡, 极简, 簡約, 简约]
  prompt: minimalist interior, white and warm grey, uncluttered, soft daylight
  surfaces: [F4F3F0, DEDAD3, C8C5BF, CDB89B, F2F1EE, DAD5CC, 3B3B3D, A79F93, E6E3DC, F5F4F1, 29292B]
  finishes: {floor: concrete, feature_wall: plain, rug: plain, legs: block}
industrial:
  names: [loft, 工業, 工业]
  prompt: industrial loft interior, exposed brick, black steel, worn leather
  surfaces: [CBC8C2, 9C5B45, 94928E, 7A5638, 3D4043, 8E5730, 3F5057, C19A4B, 6F6C68, 85837E, 1C1C1E]
  finishes: {floor: concrete, feature_wall: brick, rug: border, legs: metal, upholstery: leather, beams: true}
japanese:
  names: [zen, muji, washitsu, 日式, 和風, 和风, 無印, 无印]
  prompt: Japanese interior, light timber, paper lanterns, calm and natural
  surfaces: [EEE7D8, CDAE80, D2BC92, BE9563, CDAA7A, E0D7C3, 46566E, 8C9468, C4BE92, F3EEE1, 3A332C]
  finishes: {floor: planks, feature_wall: slats, rug: border, legs: block, beams: true}
japandi:
  names: [wabi sabi, 侘寂, 日式北歐, 日式北欧]
  prompt: Japandi interior, warm plaster, oak, stoneware, muted earth tones
  surfaces: [E8E0D3, C4B29B, C3A47E, A67F55, B8956A, D6CCBB, 7C7F66, A66B4A, DDD3C0, E6DECF, 2E2B28]
  finishes: {floor: planks, feature_wall: plain, rug: plain, legs: wood, rounded: true}
mid_century:
  names: [mid century modern, midcentury, retro, 世紀中期, 中古, 復古, 复古]
  prompt: mid-century modern interior, teak, tapered legs, mustard and teal
  surfaces: [EFE8D9, 41706F, AE7E4F, 8A5630, 96602F, C9962F, 2F6668, C05A32, E2D6BD, DDCFB2, B08D4A]
  finishes: {floor: parquet, feature_wall: plain, rug: diamonds, legs: wood, rounded: true}
bohemian:
  names: [boho, 波希米亞, 波希米亚, 波西米亞, 波西米亚]
  prompt: bohemian interior, rattan, layered textiles, terracotta, many plants
  surfaces: [F1E6D6, C98462, BA9162, B3854F, C79F68, DCC9AA, B4532F, 3F7068, B4634A, EBDCC2, A98545]
  finishes: {floor: planks, feature_wall: plain, rug: diamonds, legs: wood, rounded: true}
farmhouse:
  names: [rustic, country, cottage, 鄉村, 乡村, 田園, 田园]
  prompt: farmhouse interior, painted boards, reclaimed oak, linen, sage green
  surfaces: [F1EDE3, E9E6DC, A47F58, 8B6642, 97A48C, DDD4C1, 75866D, A5573F, CBB893, EFE9DB, 2A2826]
  finishes: {floor: planks, feature_wall: boards, rug: stripes, legs: wood, beams: true}
classic:
  names: [traditional, neoclassical, french, european, 古典, 新古典, 法式, 歐式, 欧式]
  prompt: classic interior, wall mouldings, parquet, mahogany, brass details
  surfaces: [ECE5D6, B4BFC0, A8794C, 633B27, 6D432C, D9CBB0, 7C2F35, 38506B, 8A4A45, B9A57F, B8964F]
  finishes: {floor: parquet, feature_wall: panels, rug: border, legs: wood, rounded: true}
coastal:
  names: [beach, hamptons, nautical, 海岸, 海洋, 海濱, 海滨]
  prompt: coastal interior, whitewashed wood, sea blue, jute, sunlit
  surfaces: [F4F4F0, AFCAD6, D9C9AD, C8B08C, F3F3EF, EDEAE1, 2F5578, 7FB0BC, D6C7A6, F7F7F3, B9BCBD]
  finishes: {floor: planks, feature_wall: boards, rug: stripes, legs: wood}
mediterranean:
  names: [spanish, tuscan, 地中海]
  prompt: Mediterranean interior, lime plaster, terracotta tiles, cobalt, olive wood
  surfaces: [F4EEE2, EAD9BC, BE7A55, 8C633C, 4B78A0, EBE2D0, 2C5C94, C99A3C, E3D6BC, F5F0E5, 2D2926]
  finishes: {floor: tiles, feature_wall: plain, rug: stripes, legs: block, rounded: true, beams: true}
art_deco:
  names: [deco, glam, luxury, 裝飾藝術, 装饰艺术, 輕奢, 轻奢]
  prompt: Art Deco interior, emerald velvet, brass, marble, geometric patterns
  surfaces: [E8DFD0, 24403F, E2DDD5, 48302A, 262B31, 25604F, C69C45, C98F84, 303845, B39B6E, C7A252]
  finishes: {floor: marble, feature_wall: panels, rug: diamonds, legs: metal, table_top: marble, rounded: true}
chinese:
  names: [new chinese, oriental, 中式, 新中式]
  prompt: new Chinese interior, dark rosewood, lattice screens, silk, ink painting
  surfaces: [EDE6D8, 684130, C9C0B0, 55301F, 603523, DED3BD, A02F28, 3E5A66, B9B4A4, CDBFA2, A98A48]
  finishes: {floor: tiles, feature_wall: slats, rug: border, legs: block}
