"""`tf.image`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.image.resize import ResizeMethod as ResizeMethod
    from tailrace._src.api.image.color import adjust_brightness as adjust_brightness
    from tailrace._src.api.image.color import adjust_contrast as adjust_contrast
    from tailrace._src.api.image.color import adjust_gamma as adjust_gamma
    from tailrace._src.api.image.color import adjust_hue as adjust_hue
    from tailrace._src.api.image.files import adjust_jpeg_quality as adjust_jpeg_quality
    from tailrace._src.api.image.color import adjust_saturation as adjust_saturation
    from tailrace._src.api.image.geometry import central_crop as central_crop
    from tailrace._src.api.image.detections import combined_non_max_suppression as combined_non_max_suppression
    from tailrace._src.api.image.color import convert_image_dtype as convert_image_dtype
    from tailrace._src.api.image.regions import crop_and_resize as crop_and_resize
    from tailrace._src.api.image.geometry import crop_to_bounding_box as crop_to_bounding_box
    from tailrace._src.api.image.files import decode_and_crop_jpeg as decode_and_crop_jpeg
    from tailrace._src.api.image.files import decode_bmp as decode_bmp
    from tailrace._src.api.image.files import decode_gif as decode_gif
    from tailrace._src.api.image.files import decode_image as decode_image
    from tailrace._src.api.image.files import decode_jpeg as decode_jpeg
    from tailrace._src.api.image.files import decode_png as decode_png
    from tailrace._src.api.image.files import decode_webp as decode_webp
    from tailrace._src.api.image.bounding_boxes import draw_bounding_boxes as draw_bounding_boxes
    from tailrace._src.api.image.files import encode_jpeg as encode_jpeg
    from tailrace._src.api.image.files import encode_png as encode_png
    from tailrace._src.api.image.files import extract_jpeg_shape as extract_jpeg_shape
    from tailrace._src.api.image.geometry import extract_patches as extract_patches
    from tailrace._src.api.image.geometry import flip_left_right as flip_left_right
    from tailrace._src.api.image.geometry import flip_up_down as flip_up_down
    from tailrace._src.api.image.color import grayscale_to_rgb as grayscale_to_rgb
    from tailrace._src.api.image.color import hsv_to_rgb as hsv_to_rgb
    from tailrace._src.api.image.measures import image_gradients as image_gradients
    from tailrace._src.api.image.files import is_jpeg as is_jpeg
    from tailrace._src.api.image.boxes import non_max_suppression as non_max_suppression
    from tailrace._src.api.image.boxes import non_max_suppression_overlaps as non_max_suppression_overlaps
    from tailrace._src.api.image.detections import non_max_suppression_padded as non_max_suppression_padded
    from tailrace._src.api.image.boxes import non_max_suppression_with_scores as non_max_suppression_with_scores
    from tailrace._src.api.image.geometry import pad_to_bounding_box as pad_to_bounding_box
    from tailrace._src.api.image.color import per_image_standardization as per_image_standardization
    from tailrace._src.api.image.measures import psnr as psnr
    from tailrace._src.api.image.augmentation import random_brightness as random_brightness
    from tailrace._src.api.image.augmentation import random_contrast as random_contrast
    from tailrace._src.api.image.augmentation import random_crop as random_crop
    from tailrace._src.api.image.augmentation import random_flip_left_right as random_flip_left_right
    from tailrace._src.api.image.augmentation import random_flip_up_down as random_flip_up_down
    from tailrace._src.api.image.augmentation import random_hue as random_hue
    from tailrace._src.api.image.files import random_jpeg_quality as random_jpeg_quality
    from tailrace._src.api.image.augmentation import random_saturation as random_saturation
    from tailrace._src.api.image.resize import resize as resize
    from tailrace._src.api.image.geometry import resize_with_crop_or_pad as resize_with_crop_or_pad
    from tailrace._src.api.image.resize import resize_with_pad as resize_with_pad
    from tailrace._src.api.image.color import rgb_to_grayscale as rgb_to_grayscale
    from tailrace._src.api.image.color import rgb_to_hsv as rgb_to_hsv
    from tailrace._src.api.image.color import rgb_to_yiq as rgb_to_yiq
    from tailrace._src.api.image.color import rgb_to_yuv as rgb_to_yuv
    from tailrace._src.api.image.geometry import rot90 as rot90
    from tailrace._src.api.image.bounding_boxes import sample_distorted_bounding_box as sample_distorted_bounding_box
    from tailrace._src.api.image.measures import sobel_edges as sobel_edges
    from tailrace._src.api.image.measures import ssim as ssim
    from tailrace._src.api.image.measures import ssim_multiscale as ssim_multiscale
    from tailrace._src.api.image.augmentation import stateless_random_brightness as stateless_random_brightness
    from tailrace._src.api.image.augmentation import stateless_random_contrast as stateless_random_contrast
    from tailrace._src.api.image.augmentation import stateless_random_crop as stateless_random_crop
    from tailrace._src.api.image.augmentation import stateless_random_flip_left_right as stateless_random_flip_left_right
    from tailrace._src.api.image.augmentation import stateless_random_flip_up_down as stateless_random_flip_up_down
    from tailrace._src.api.image.augmentation import stateless_random_hue as stateless_random_hue
    from tailrace._src.api.image.files import stateless_random_jpeg_quality as stateless_random_jpeg_quality
    from tailrace._src.api.image.augmentation import stateless_random_saturation as stateless_random_saturation
    from tailrace._src.api.image.bounding_boxes import stateless_sample_distorted_bounding_box as stateless_sample_distorted_bounding_box
    from tailrace._src.api.image.measures import total_variation as total_variation
    from tailrace._src.api.image.geometry import transpose as transpose
    from tailrace._src.api.image.color import yiq_to_rgb as yiq_to_rgb
    from tailrace._src.api.image.color import yuv_to_rgb as yuv_to_rgb

_public.install(globals(), {
    "ResizeMethod": "api.image.resize:ResizeMethod",
    "adjust_brightness": "api.image.color:adjust_brightness",
    "adjust_contrast": "api.image.color:adjust_contrast",
    "adjust_gamma": "api.image.color:adjust_gamma",
    "adjust_hue": "api.image.color:adjust_hue",
    "adjust_jpeg_quality": "api.image.files:adjust_jpeg_quality",
    "adjust_saturation": "api.image.color:adjust_saturation",
    "central_crop": "api.image.geometry:central_crop",
    "combined_non_max_suppression": "api.image.detections:combined_non_max_suppression",
    "convert_image_dtype": "api.image.color:convert_image_dtype",
    "crop_and_resize": "api.image.regions:crop_and_resize",
    "crop_to_bounding_box": "api.image.geometry:crop_to_bounding_box",
    "decode_and_crop_jpeg": "api.image.files:decode_and_crop_jpeg",
    "decode_bmp": "api.image.files:decode_bmp",
    "decode_gif": "api.image.files:decode_gif",
    "decode_image": "api.image.files:decode_image",
    "decode_jpeg": "api.image.files:decode_jpeg",
    "decode_png": "api.image.files:decode_png",
    "decode_webp": "api.image.files:decode_webp",
    "draw_bounding_boxes": "api.image.bounding_boxes:draw_bounding_boxes",
    "encode_jpeg": "api.image.files:encode_jpeg",
    "encode_png": "api.image.files:encode_png",
    "extract_jpeg_shape": "api.image.files:extract_jpeg_shape",
    "extract_patches": "api.image.geometry:extract_patches",
    "flip_left_right": "api.image.geometry:flip_left_right",
    "flip_up_down": "api.image.geometry:flip_up_down",
    "grayscale_to_rgb": "api.image.color:grayscale_to_rgb",
    "hsv_to_rgb": "api.image.color:hsv_to_rgb",
    "image_gradients": "api.image.measures:image_gradients",
    "is_jpeg": "api.image.files:is_jpeg",
    "non_max_suppression": "api.image.boxes:non_max_suppression",
    "non_max_suppression_overlaps": "api.image.boxes:non_max_suppression_overlaps",
    "non_max_suppression_padded": "api.image.detections:non_max_suppression_padded",
    "non_max_suppression_with_scores": "api.image.boxes:non_max_suppression_with_scores",
    "pad_to_bounding_box": "api.image.geometry:pad_to_bounding_box",
    "per_image_standardization": "api.image.color:per_image_standardization",
    "psnr": "api.image.measures:psnr",
    "random_brightness": "api.image.augmentation:random_brightness",
    "random_contrast": "api.image.augmentation:random_contrast",
    "random_crop": "api.image.augmentation:random_crop",
    "random_flip_left_right": "api.image.augmentation:random_flip_left_right",
    "random_flip_up_down": "api.image.augmentation:random_flip_up_down",
    "random_hue": "api.image.augmentation:random_hue",
    "random_jpeg_quality": "api.image.files:random_jpeg_quality",
    "random_saturation": "api.image.augmentation:random_saturation",
    "resize": "api.image.resize:resize",
    "resize_with_crop_or_pad": "api.image.geometry:resize_with_crop_or_pad",
    "resize_with_pad": "api.image.resize:resize_with_pad",
    "rgb_to_grayscale": "api.image.color:rgb_to_grayscale",
    "rgb_to_hsv": "api.image.color:rgb_to_hsv",
    "rgb_to_yiq": "api.image.color:rgb_to_yiq",
    "rgb_to_yuv": "api.image.color:rgb_to_yuv",
    "rot90": "api.image.geometry:rot90",
    "sample_distorted_bounding_box": "api.image.bounding_boxes:sample_distorted_bounding_box",
    "sobel_edges": "api.image.measures:sobel_edges",
    "ssim": "api.image.measures:ssim",
    "ssim_multiscale": "api.image.measures:ssim_multiscale",
    "stateless_random_brightness": "api.image.augmentation:stateless_random_brightness",
    "stateless_random_contrast": "api.image.augmentation:stateless_random_contrast",
    "stateless_random_crop": "api.image.augmentation:stateless_random_crop",
    "stateless_random_flip_left_right": "api.image.augmentation:stateless_random_flip_left_right",
    "stateless_random_flip_up_down": "api.image.augmentation:stateless_random_flip_up_down",
    "stateless_random_hue": "api.image.augmentation:stateless_random_hue",
    "stateless_random_jpeg_quality": "api.image.files:stateless_random_jpeg_quality",
    "stateless_random_saturation": "api.image.augmentation:stateless_random_saturation",
    "stateless_sample_distorted_bounding_box": "api.image.bounding_boxes:stateless_sample_distorted_bounding_box",
    "total_variation": "api.image.measures:total_variation",
    "transpose": "api.image.geometry:transpose",
    "yiq_to_rgb": "api.image.color:yiq_to_rgb",
    "yuv_to_rgb": "api.image.color:yuv_to_rgb",
})
